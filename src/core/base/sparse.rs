//! Structs for the state topic, whose JSON leaves out what is empty.

/// Defines structs with required fields, then a `;`, then fields that are left out of the JSON
/// while they have their default value.
macro_rules! sparse {
    ($(
        $(#[$doc:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$needed_doc:meta])* $needed:ident: $needed_type:ty,)*
            ;
            $($(#[$optional_doc:meta])* $optional:ident: $optional_type:ty,)*
        }
    )*) => {$(
        #[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
        $(#[$doc])*
        $visibility struct $name {
            $($(#[$needed_doc])* pub(crate) $needed: $needed_type,)*
            $(
                $(#[$optional_doc])*
                #[serde(default, skip_serializing_if = "crate::base::is_default")]
                pub(crate) $optional: $optional_type,
            )*
        }
    )*};
}

pub(crate) use sparse;

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
