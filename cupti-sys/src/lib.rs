//! CUPTI, the Sanitizer and the CUDA driver, found and loaded at run time. `scripts/bindings.sh` generates the
//! bindings.

#![allow(unsafe_code)]

mod load;
mod search;
mod symbols;

#[allow(warnings, missing_docs, clippy::all, clippy::undocumented_unsafe_blocks)]
mod bindings {
    pub mod cupti;
    pub mod driver;
    pub mod sanitizer;
}

pub use bindings::{cupti, driver, sanitizer};
pub use load::Error;
pub use search::{PREFIX_VARIABLE, own_prefix};
pub use symbols::file_of;

/// A device's UUID.
pub type Uuid = [u8; 16];

/// Calls a function of a loaded library, and makes an [`Error`] of a missing function or a failure.
///
/// The call is unsafe, as the function is.
#[macro_export]
macro_rules! call {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {
        match &$library.$function {
            Ok(function) => $library.check(stringify!($function), function($($argument),*)),
            Err(_) => Err($crate::Error::missing(stringify!($function))),
        }
    };
}

/// Like [`call!`], for a function whose first argument is where it puts its answer.
#[macro_export]
macro_rules! get {
    ($library:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let mut answer = ::std::mem::zeroed();
        $crate::call!($library, $function(&mut answer, $($argument),*)).map(|()| answer)
    }};
}
