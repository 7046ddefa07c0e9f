//! The function's new body: ask the cache, and load only if it says so.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};

use super::handle::site_of;
use super::query::borrow;
use super::{Expansion, at, local};

impl Expansion<'_> {
    pub(super) fn call(&self) -> TokenStream {
        let output = &self.function.output;
        let span = at(output);
        let private = self.private(span);
        let [shape, query, cache, rules, own, found, miss] =
            ["shape", "query", "cache", "rules", "load", "found", "miss"]
                .map(|name| local(name, span));

        let (imports, patterns) = (self.imports(), self.patterns(false));
        let (probe, bind_query, bind_cache) = (self.shape(output), self.query(), self.cache());
        let (error_rules, tags, load) = (self.error_rules(), self.call_tags(), self.load());
        let detached_by = self.options.detached_by();
        let refresh = Ident::new(detached_by.map_or("Inline", |_| "Background"), span);
        let engine = quote_spanned!(span=> #private::engine(&#cache));
        let read = match self.function.is_blocking() {
            true => quote_spanned! {span=>
                #engine.read_or_lead_blocking(&#query, #miss, #tags, #rules.sharing)
            },
            false => quote_spanned! {span=>
                #engine
                    .read_or_lead(&#query, #miss, #private::Refresh::#refresh, #tags, #rules.sharing)
                    .await
            },
        };
        let perform = match detached_by {
            _ if self.function.is_blocking() => quote_spanned! {span=>
                #own.run_blocking(#rules, #load, move |#found| #shape.split(#found))
            },
            Some(option) => quote_spanned!(at(option)=> #own.spawn(#rules, #load).await),
            None => quote_spanned! {span=>
                #own.run_and_split(#rules, #load, move |#found| #shape.split(#found)).await
            },
        };

        // The block ends every borrow of the arguments before the load takes them.
        quote_spanned! {span=>
            #patterns
            let (#shape, #rules, #own) = {
                #imports
                let #shape = #private::cacheable(#probe);
                #bind_query
                #bind_cache
                let #miss = match #cache.hit(&#query) {
                    ::core::result::Result::Ok(#found) => return #shape.wrap(#found),
                    ::core::result::Result::Err(#miss) => #miss,
                };
                let #rules = #shape.rules();
                #error_rules
                match #read {
                    ::core::ops::ControlFlow::Break(#found) => return #shape.join(#found),
                    ::core::ops::ControlFlow::Continue(#own) => (#shape, #rules, #own),
                }
            };
            #shape.join(#perform)
        }
    }

    /// The traits that answer for the types that a probe does not single out.
    pub(super) fn imports(&self) -> TokenStream {
        let private = self.private(Span::call_site());
        quote!(#[allow(unused_imports)] use #private::fallbacks::*;)
    }

    /// Statements that end with the variable `cache`, a `SiteCache`, in scope.
    fn cache(&self) -> TokenStream {
        let span = at(&self.function.output);
        let [shape, query, cache] = ["shape", "query", "cache"].map(|name| local(name, span));
        let types = quote_spanned!(span=> #shape.types(&#query));

        if let Some(given) = &self.options.cache {
            let (mut statements, span) = (TokenStream::new(), at(&given.value));
            let reference = borrow(&given.value, "cache", &mut statements);
            let (private, path) = (self.private(span), self.path());
            return quote_spanned! {span=>
                #statements
                let #cache = #types.given(#reference);
                #private::used_by(&#cache, {
                    static FUNCTION: &::core::primitive::str = #path;
                    &FUNCTION
                });
            };
        }
        let site = match &self.options.handle {
            Some(handle) => {
                let site = site_of(&handle.value);
                quote_spanned!(site.span()=> #site())
            }
            None => self.own_cache(types.clone(), &self.function.output, TokenStream::new()),
        };
        quote_spanned!(span=> let #cache = #types.check(#site);)
    }

    /// Statements that apply `share_errors` and `stale_if` to the variable `rules`.
    fn error_rules(&self) -> TokenStream {
        let share_errors = self.options.share_errors.iter().map(|it| (&it.name, None));
        let stale_if = self.options.stale_if.iter();
        let stale_if = stale_if.map(|it| (&it.name, Some(&it.value)));
        let apply = |(option, value)| {
            let span = at(option);
            let [shape, rules] = ["shape", "rules"].map(|name| local(name, span));
            let private = self.private(span);
            quote_spanned!(span=> let #rules = #private::#option(#shape, #rules, #value);)
        };
        share_errors.chain(stale_if).map(apply).collect()
    }

    /// A function for the tags that this call adds. With a handle the cache makes them, from the key.
    fn call_tags(&self) -> TokenStream {
        let private = self.private(Span::call_site());
        match (&self.options.tags, &self.options.handle) {
            (Some(tags), None) => {
                let tags = self.tags(&tags.value);
                quote!(|| #private::Tags::new(#tags))
            }
            // With a closure, the read would be compiled again for each function.
            _ => quote!(<#private::Tags as ::core::default::Default>::default),
        }
    }
}
