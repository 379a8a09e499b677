//! `#[derive(Trace)]`, which `gokern::gc` exports. `gokern::gc::trace` has the traits that the
//! generated code implements.

#![forbid(unsafe_code)]

use proc_macro2::{Span, TokenStream};
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Field, Fields, Ident, Result, parse_quote};

/// Lets the collector follow the `Gc`s in a struct or an enum.
///
/// Each field must implement `Trace`, or have the attribute `#[trace(skip)]`. A `Gc` in a
/// skipped field stays a root until the field is dropped. A type that implements `Drop` can
/// hold a `Gc` only in a skipped field.
#[proc_macro_derive(Trace, attributes(trace))]
pub fn derive_trace(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    syn::parse(input).and_then(expand_input).unwrap_or_else(Error::into_compile_error).into()
}

/// A struct, or one variant of an enum.
struct Variant<'a> {
    path: TokenStream,
    fields: &'a Fields,
}

fn expand_input(input: DeriveInput) -> Result<TokenStream> {
    let (mut match_arms, mut needs_drop, mut checks) = (vec![], vec![], vec![]);
    for Variant { path, fields } in list_variants(&input)? {
        let (mut members, mut bindings) = (vec![], vec![]);
        for (index, (member, field)) in fields.members().zip(fields).enumerate() {
            let field_type = &field.ty;
            if is_skipped(field)? {
                needs_drop.push(quote!(::core::mem::needs_drop::<#field_type>()));
                continue;
            }
            needs_drop.push(quote!(::gokern::gc::derive_support::needs_drop::<#field_type>()));
            checks.push(quote_spanned! {field_type.span()=>
                (&&::gokern::gc::derive_support::FieldCheck::<Self>::NEW).check_field::<#field_type>();
            });
            members.push(member);
            bindings.push(format_ident!("__field_{index}", span = Span::mixed_site()));
        }
        match_arms.push(quote! {
            #path { #(#members: ref #bindings,)* .. } => {
                #(::gokern::gc::Tracer::visit(__tracer, #bindings);)*
            }
        });
    }

    let name = &input.ident;
    let (parameters, arguments, own_bounds) = input.generics.split_for_impl();
    let mut traceable = input.generics.clone();
    let type_parameters = input.generics.type_params().map(|parameter| &parameter.ident);
    for parameter in type_parameters {
        traceable
            .make_where_clause()
            .predicates
            .push(parse_quote!(#parameter: ::gokern::gc::Trace));
    }
    let trace_bounds = Vec::from_iter(traceable.where_clause.iter().flat_map(|it| &it.predicates));

    // Memory safety does not rest on `checks`: a type with a destructor is never traced.
    Ok(quote! {
        #[automatically_derived]
        unsafe impl #parameters ::gokern::gc::TraceFields for #name #arguments #own_bounds {
            const NEEDS_DROP: bool =
                ::gokern::gc::derive_support::implements_drop::<Self>() #(|| #needs_drop)*;

            #[inline]
            fn trace_fields(&self, __tracer: &mut impl ::gokern::gc::Tracer) {
                if !::gokern::gc::derive_support::implements_drop::<Self>() {
                    match *self { #(#match_arms)* }
                }
            }
        }

        ::gokern::gc::derive_support::implement_trace! {
            [#parameters] #name #arguments where [#(#trace_bounds,)*]
        }

        #[automatically_derived]
        impl #parameters ::gokern::gc::derive_support::CheckedFields for #name #arguments
        where
            #(#trace_bounds,)*
        {
            fn check_fields() {
                use ::gokern::gc::derive_support::{WithDrop as _, WithoutDrop as _};
                #(#checks)*
            }
        }
    })
}

fn list_variants(input: &DeriveInput) -> Result<Vec<Variant<'_>>> {
    if let Some(packed) = find_packed_hint(input) {
        let message = "the collector cannot trace the unaligned fields of a packed struct; \
                       remove `packed`, or remove `#[derive(Trace)]` if no field holds a `Gc`";
        return Err(Error::new(packed.span(), message));
    }
    match &input.data {
        Data::Struct(data) => Ok(vec![Variant { path: quote!(Self), fields: &data.fields }]),
        Data::Enum(data) => Ok(Vec::from_iter(data.variants.iter().map(|variant| {
            let name = &variant.ident;
            Variant { path: quote!(Self::#name), fields: &variant.fields }
        }))),
        Data::Union(data) => Err(Error::new_spanned(
            data.union_token,
            "the collector cannot tell which field of a union is in use; use an enum",
        )),
    }
}

fn find_packed_hint(input: &DeriveInput) -> Option<Ident> {
    let hints = input.attrs.iter().filter(|attribute| attribute.path().is_ident("repr"));
    let tokens = hints.filter_map(|hint| Some(hint.meta.require_list().ok()?.tokens.clone()));
    let mut names = tokens.flatten().filter_map(|token| syn::parse2(token.to_token_stream()).ok());
    names.find(|name: &Ident| name == "packed")
}

fn is_skipped(field: &Field) -> Result<bool> {
    let mut is_skipped = false;
    for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("trace")) {
        attribute.parse_nested_meta(|option| {
            is_skipped = option.path.is_ident("skip");
            is_skipped.ok_or_else(|| option.error("unknown option; expected `#[trace(skip)]`"))
        })?;
    }
    Ok(is_skipped)
}
