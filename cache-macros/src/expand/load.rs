//! The user's body, as the future that a load runs.

use proc_macro2::{Delimiter, Group, Span, TokenStream};
use quote::quote_spanned;

use super::detach::Detached;
use super::{Expansion, at, local};

impl Expansion<'_> {
    /// `let pattern = holder;` for each argument whose pattern is not in the signature, and is
    /// applied at this point: in the load if the argument is kept whole, otherwise first of all.
    pub(super) fn patterns(&self, kept_whole: bool) -> TokenStream {
        let arguments = self.function.arguments.iter();
        let due = arguments.filter(|it| it.kept_whole == kept_whole);
        due.filter_map(|argument| {
            let (pattern, holder) = (&argument.pattern, argument.holder.as_ref()?);
            let conditions = &argument.conditions;
            Some(quote_spanned!(at(pattern)=> #(#conditions)* let #pattern = #holder;))
        })
        .collect()
    }

    /// A closure that returns the future.
    pub(super) fn load(&self) -> TokenStream {
        let Detached {
            copies,
            loans,
            body,
        } = self.detached();
        let output = &self.function.output;
        let span = at(output);
        let [shape, never] = ["shape", "never"].map(|name| local(name, span));
        let patterns = self.patterns(true);
        let mut body = Group::new(Delimiter::Brace, body);
        body.set_span(Span::mixed_site().located_at(self.function.brace.span.join()));

        // An async block has no signature. It takes its type from its first `return`, and only
        // then do `?` and coercions work as they did in the function.
        let body = quote_spanned! {span=>
            async move {
                if let ::core::option::Option::Some(#never) = ::core::option::Option::None::<#output> {
                    return #never;
                }
                #loans
                #patterns
                #body
            }
        };
        quote_spanned!(span=> move || { #copies async move { #shape.split(#body.await) } })
    }
}
