//! Turns the library's negative errno values into errors that name a cause and a remedy.

use std::borrow::Cow;
use std::ffi::CString;
use std::{fmt, io};

// These have the same numbers on every CPU that Sonde runs on.
pub const EPERM: i32 = 1;
pub const EIO: i32 = 5;
pub const ENOEXEC: i32 = 8;
pub const EBUSY: i32 = 16;
pub const EEXIST: i32 = 17;
pub const EINVAL: i32 = 22;
pub const ENOSPC: i32 = 28;
pub const ERANGE: i32 = 34;
pub const ENODATA: i32 = 61;
pub const ENOTSUP: i32 = 95;
pub const ENOBUFS: i32 = 105;
pub const ECONNREFUSED: i32 = 111;
pub const EALREADY: i32 = 114;
pub const ECANCELED: i32 = 125;

/// Why a call failed. Its text gives the cause and the remedy.
#[derive(Clone, PartialEq, Eq)]
pub struct Error {
    errno: Option<i32>,
    message: Cow<'static, str>,
}

/// The result of a call that can fail.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub(crate) fn new(errno: i32, message: impl Into<Cow<'static, str>>) -> Self {
        Self { errno: Some(errno), message: message.into() }
    }

    pub(crate) fn unavailable(message: impl Into<Cow<'static, str>>) -> Self {
        Self { errno: None, message: message.into() }
    }

    pub(crate) fn of_io(action: &str, error: &io::Error) -> Self {
        Self::new(error.raw_os_error().unwrap_or(EIO), format!("cannot {action}: {error}"))
    }

    /// Tells whether the cause is that Sonde is not installed, or cannot be loaded.
    pub fn is_unavailable(&self) -> bool {
        self.errno.is_none()
    }

    /// Returns the errno value that sonde.h gives for this failure.
    pub fn raw_os_error(&self) -> Option<i32> {
        self.errno
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

/// This is what `unwrap` and an error from `main` print, so it is the sentence too.
impl fmt::Debug for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

impl std::error::Error for Error {}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = error.errno.map_or(io::ErrorKind::NotFound, |errno| Self::from_raw_os_error(errno).kind());
        Self::new(kind, error)
    }
}

const OF_ANY_CALL: &[(i32, &str)] = &[
    (EBUSY, "this thread or another is inside the allocator; try again, outside any signal handler"),
    (ENOTSUP, "`sonde run` was told to leave this process out; change its --only or --no-follow"),
    (ENOEXEC, "the `sonde` command cannot be run; put it on PATH, or name it in SONDE_COMMAND"),
    (EPERM, "the program is setuid, or another user records it; run both as one user"),
    (ECONNREFUSED, "the recorder has died, and took the counts along; sonde::reset() starts afresh"),
];

/// Passes on a result that is not negative. `causes` says what errno values mean for this particular call.
pub fn check(result: impl Into<i64>, action: impl fmt::Display, causes: &[(i32, &str)]) -> Result<u64> {
    let result = result.into();
    u64::try_from(result).map_err(|_| {
        let errno = -result as i32;
        match causes.iter().chain(OF_ANY_CALL).find(|(known, _)| *known == errno) {
            Some((_, cause)) => Error::new(errno, format!("cannot {action}: {cause}")),
            None => Error::of_io(&action.to_string(), &io::Error::from_raw_os_error(errno)),
        }
    })
}

pub fn c_string(text: impl Into<Vec<u8>>, what: &str) -> Result<CString> {
    CString::new(text).map_err(|_| Error::new(EINVAL, format!("{what} has a NUL byte; take it out")))
}
