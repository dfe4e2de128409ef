// SPDX-License-Identifier: GPL-2.0 OR MIT

//! The three kinds of definition that the specification is made of.

/// A field's name as a C string, in a constant.
macro_rules! field_name {
    ($field:ident) => {
        match core::ffi::CStr::from_bytes_with_nul(concat!(stringify!($field), "\0").as_bytes()) {
            Ok(name) => name,
            Err(_) => unreachable!(),
        }
    };
}

/// Gives a type its shape, which the kernel has no use for.
macro_rules! describe {
    ($name:ident, $($shape:tt)*) => {
        #[cfg(not(MODULE))]
        impl $crate::shape::Described for $name {
            const SHAPE: $crate::shape::Shape = $crate::shape::Shape::$($shape)*;
        }
    };
}

/// Declares a structure of the given size in bytes, whose default is all zeros.
macro_rules! layout {
    ($(#[$meta:meta])* pub struct $name:ident: $size:literal {
        $($(#[$doc:meta])* $vis:vis $field:ident: $type:ty,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[derive(zerocopy_derive::FromBytes, zerocopy_derive::IntoBytes, zerocopy_derive::Immutable)]
        #[repr(C)]
        pub struct $name { $($(#[$doc])* $vis $field: $type,)* }

        describe!($name, Struct { name: stringify!($name), fields: &[
            $((stringify!($field), <$type as $crate::shape::Described>::SHAPE),)*
        ] });

        const _: () = assert!(core::mem::size_of::<$name>() == $size);

        impl Default for $name {
            #[inline]
            fn default() -> Self {
                zerocopy::FromZeros::new_zeroed()
            }
        }
    };
}

/// Declares the values of a field. Layouts hold the raw integer, since it may be none of them.
macro_rules! codes {
    ($(#[$meta:meta])* pub enum $name:ident: $raw:ident {
        $($(#[$doc:meta])* $variant:ident = $value:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[repr($raw)]
        pub enum $name { $($(#[$doc])* $variant = $value,)* }

        describe!($name, Codes { name: stringify!($name), bits: $raw::BITS, values: &[
            $((stringify!($variant), $value),)*
        ] });

        impl $name {
            /// Decodes a field, or gives `None` for a value that the specification lacks.
            #[inline]
            pub const fn from_raw(raw: $raw) -> Option<Self> {
                match raw {
                    $($value => Some(Self::$variant),)*
                    _ => None,
                }
            }

            /// The value as it stands in a field.
            #[inline]
            pub const fn raw(self) -> $raw {
                self as $raw
            }
        }
    };
}

/// Declares a set of flags, each by its bit number.
macro_rules! flags {
    ($(#[$meta:meta])* pub struct $name:ident: $raw:ident {
        $($(#[$doc:meta])* $flag:ident = $bit:literal,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        #[derive(zerocopy_derive::FromBytes, zerocopy_derive::IntoBytes, zerocopy_derive::Immutable)]
        #[repr(transparent)]
        pub struct $name(pub $raw);

        describe!($name, Flags { name: stringify!($name), bits: $raw::BITS, flags: &[
            $((stringify!($flag), $bit),)*
        ] });

        impl $name {
            $($(#[$doc])* pub const $flag: Self = Self(1 << $bit);)*

            /// No flag.
            pub const NONE: Self = Self(0);

            /// Every flag that is defined.
            pub const ALL: Self = Self($(1 << $bit)|*);

            /// Whether every flag of `other` is set.
            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether any flag of `other` is set.
            #[inline]
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }

            /// Whether no reserved bit is set.
            #[inline]
            pub const fn is_valid(self) -> bool {
                Self::ALL.contains(self)
            }

            /// These flags, with those of `other` set if `on` and else cleared.
            #[inline]
            #[must_use]
            pub const fn with(self, other: Self, on: bool) -> Self {
                Self(if on { self.0 | other.0 } else { self.0 & !other.0 })
            }
        }

        impl core::ops::BitOr for $name {
            type Output = Self;

            #[inline]
            fn bitor(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }
        }

        impl core::ops::BitOrAssign for $name {
            #[inline]
            fn bitor_assign(&mut self, other: Self) {
                self.0 |= other.0;
            }
        }
    };
}
