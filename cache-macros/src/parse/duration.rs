//! The three ways to write a duration.

use syn::parse::{Parse, ParseStream};
use syn::{Error, Expr, Lit, Result, UnOp};

use crate::syntax::bare_expr;

const FORMS: &str = "write a duration as \"1m 30s\", as whole seconds, or as a `Duration`";

pub(crate) enum Duration {
    /// A string or whole seconds, already checked.
    Literal(std::time::Duration),
    Expr(Box<Expr>),
}

impl Parse for Duration {
    fn parse(input: ParseStream<'_>) -> Result<Self> {
        let expr: Expr = input.parse()?;
        let literal = match bare_expr(&expr) {
            Expr::Lit(literal) => &literal.lit,
            Expr::Unary(unary) if matches!(unary.op, UnOp::Neg(_)) => {
                return Err(Error::new_spanned(expr, FORMS));
            }
            _ => return Ok(Self::Expr(Box::new(expr))),
        };
        let duration = match literal {
            Lit::Str(text) => humantime::parse_duration(&text.value())
                .map_err(|why| Error::new(text.span(), format!("{why}; {FORMS}")))?,
            // `60ms` lexes as an integer with a suffix, and must not pass for 60 seconds.
            Lit::Int(seconds) if matches!(seconds.suffix(), "" | "u64") => {
                std::time::Duration::from_secs(seconds.base10_parse()?)
            }
            _ => return Err(Error::new(literal.span(), FORMS)),
        };
        Ok(Self::Literal(duration))
    }
}
