// SPDX-License-Identifier: GPL-2.0

//! A driver's run-time parameters.

use crate::bindings;
use kernel::prelude::*;

/// The type of a parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// On or off.
    Bool,
    /// A number.
    U32,
    /// A word of up to 31 bytes.
    String,
}

/// A parameter that can be changed while the device runs.
#[derive(Clone, Copy)]
pub struct Parameter {
    /// Its name.
    pub name: &'static CStr,
    /// The type of its values.
    pub kind: Kind,
}

/// A value of a parameter.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// Of [`Kind::Bool`].
    Bool(bool),
    /// Of [`Kind::U32`].
    U32(u32),
    /// Of [`Kind::String`].
    String(&'a CStr),
}

impl Kind {
    pub(super) fn as_raw(self) -> bindings::devlink_param_type {
        match self {
            Self::Bool => bindings::devlink_param_type_DEVLINK_PARAM_TYPE_BOOL,
            Self::U32 => bindings::devlink_param_type_DEVLINK_PARAM_TYPE_U32,
            Self::String => bindings::devlink_param_type_DEVLINK_PARAM_TYPE_STRING,
        }
    }
}

impl<'a> Value<'a> {
    /// # Safety
    ///
    /// `raw` must be valid for `'a`, and hold a value of `kind`.
    pub(super) unsafe fn read(kind: Kind, raw: *const bindings::devlink_param_value) -> Self {
        // SAFETY: Guaranteed by the caller. A string is initialised up to its terminator only, so
        // no reference to the whole member is made.
        unsafe {
            match kind {
                Kind::Bool => Self::Bool((*raw).vbool),
                Kind::U32 => Self::U32((*raw).vu32),
                Kind::String => Self::String(CStr::from_char_ptr((&raw const (*raw).vstr).cast())),
            }
        }
    }

    /// Stores the value in `raw`, provided that it is one of `kind`.
    pub(super) fn write(self, kind: Kind, raw: &mut bindings::devlink_param_value) -> Result {
        match (self, kind) {
            (Self::Bool(on), Kind::Bool) => raw.vbool = on,
            (Self::U32(number), Kind::U32) => raw.vu32 = number,
            (Self::String(text), Kind::String) => {
                let mut bytes = [0; bindings::__DEVLINK_PARAM_MAX_STRING_VALUE as usize];
                let text = text.to_bytes_with_nul();
                let start = bytes.get_mut(..text.len()).ok_or(EMSGSIZE)?;
                start.copy_from_slice(text);
                raw.vstr = bytes;
            }
            _ => return Err(EINVAL),
        }
        Ok(())
    }
}

#[cfg(kext_kunit)]
#[kunit_tests(kext_devlink_parameter)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_written_only_as_its_own_kind() {
        let values = [
            (Kind::Bool, Value::Bool(true)),
            (Kind::U32, Value::U32(7)),
            (Kind::String, Value::String(c"on")),
        ];
        for (own, value) in values {
            for (kind, _) in values {
                let expected = if kind == own { Ok(()) } else { Err(EINVAL) };
                assert_eq!(value.write(kind, &mut pin_init::zeroed()), expected);
            }
        }
    }

    #[test]
    fn a_string_must_fit_with_its_terminator() -> Result {
        let longest = c"0123456789012345678901234567890";
        let mut raw = pin_init::zeroed();
        Value::String(longest).write(Kind::String, &mut raw)?;
        let too_long = Value::String(c"abcdefghijabcdefghijabcdefghijab");
        assert_eq!(too_long.write(Kind::String, &mut raw), Err(EMSGSIZE));
        // SAFETY: `raw` holds a string.
        let read = unsafe { Value::read(Kind::String, &raw) };
        assert!(matches!(read, Value::String(text) if text == longest));
        Ok(())
    }
}
