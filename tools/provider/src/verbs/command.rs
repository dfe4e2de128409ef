// SPDX-License-Identifier: MIT
//! The buffers of uverbs commands.

/// A request or a response: the standard part, and straight after it the driver's.
#[repr(C)]
#[derive(Default)]
pub struct Buffer<Core, Driver = ()> {
    core: Core,
    pub driver: Driver,
}

impl<Core: Default, Driver> Buffer<Core, Driver> {
    pub fn new(driver: Driver) -> Self {
        Self {
            core: Core::default(),
            driver,
        }
    }

    /// The whole buffer, under the type that libibverbs knows it by.
    pub fn as_ptr(&mut self) -> *mut Core {
        const { assert!(size_of::<Self>() == size_of::<Core>() + size_of::<Driver>()) };
        (&raw mut *self).cast()
    }

    pub fn size(&self) -> usize {
        size_of::<Self>()
    }
}

/// Calls an `ibv_cmd_*` function, passing each buffer after the semicolon as a pointer and a size.
/// A buffer written `_` is a blank one that has no driver's part.
macro_rules! command {
    ($function:ident($($argument:expr),*; $($buffer:tt),* $(; $last:expr)?)) => {
        command!(@expand $function ($($argument,)*) ($($last)?) $($buffer)*)
    };
    (@expand $function:ident ($($done:tt)*) $last:tt _ $($rest:tt)*) => {{
        let mut blank = $crate::verbs::command::Buffer::new(());
        command!(@expand $function ($($done)*) $last blank $($rest)*)
    }};
    (@expand $function:ident ($($done:tt)*) $last:tt $buffer:ident $($rest:tt)*) => {{
        let size = $buffer.size();
        command!(@expand $function ($($done)* $buffer.as_ptr(), size,) $last $($rest)*)
    }};
    (@expand $function:ident ($($done:tt)*) ($($last:expr)?)) => {
        $crate::error::check($crate::sys::$function($($done)* $($last)?))
    };
}

pub(super) use command;
