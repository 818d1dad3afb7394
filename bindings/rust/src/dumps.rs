//! Profiles and leak reports of the running process. The library runs the `sonde` command for them, and waits.

use crate::error::{c_string, check, EINVAL, ENODATA, ENOTSUP};
use crate::library::require;
use crate::{Error, Result};
use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::raw::{c_char, c_int, c_uint};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::io::{AsRawFd, FromRawFd};
use std::path::Path;
use std::{fmt, ptr};

extern "C" {
    fn memfd_create(name: *const c_char, flags: c_uint) -> c_int;
}

const MFD_CLOEXEC: c_uint = 1;

const CAUSES: &[(i32, &str)] = &[
    (EINVAL, "the path is empty, or the format or metric is not one that `sonde help export` lists"),
    (ENODATA, "that metric was never switched on; call sonde::start_cpu() or sonde::start_heap() first"),
];

fn optional(text: Option<&str>, what: &str) -> Result<Option<CString>> {
    text.map(|text| c_string(text, what)).transpose()
}

fn pointer(text: &Option<CString>) -> *const c_char {
    text.as_ref().map_or(ptr::null(), |text| text.as_ptr())
}

/// Lets `write` fill a file in memory, and returns its result with the file's content.
fn capture<T>(write: impl FnOnce(c_int) -> Result<T>) -> Result<(T, Vec<u8>)> {
    // SAFETY: the name ends with NUL, and the new descriptor has no other owner.
    let mut file = match unsafe { memfd_create("sonde-dump\0".as_ptr().cast(), MFD_CLOEXEC) } {
        -1 => return Err(Error::of_io("make a file for the dump", &io::Error::last_os_error())),
        fd => unsafe { File::from_raw_fd(fd) },
    };
    let result = write(file.as_raw_fd())?;
    let mut content = Vec::new();
    file.rewind().and_then(|()| file.read_to_end(&mut content)).map_err(|e| Error::of_io("read the dump", &e))?;
    Ok((result, content))
}

/// Writes a profile of this process, and replaces the file in one step. The calling thread waits; others go on.
///
/// The extension gives the format: `.sonde`, `.html`, `.svg`, `.pb.gz` and the others of `sonde export`. A metric is a
/// name such as `"live"` or `"allocs"`. The default is `"cpu"` if that was sampled, and otherwise `"peak"`.
pub fn dump(path: impl AsRef<Path>, metric: Option<&str>) -> Result<()> {
    let path = path.as_ref();
    let (name, metric) = (c_string(path.as_os_str().as_bytes(), "the path")?, optional(metric, "the metric")?);
    // SAFETY: each text is null or ends with NUL.
    let result = unsafe { require()?.dump(name.as_ptr(), ptr::null(), pointer(&metric)) };
    check(result, format_args!("dump to {}", path.display()), CAUSES).map(drop)
}

/// Like [`dump`], but returns the profile. A format is a name such as `"pprof"`, `"svg"`, `"html"` or `"folded"`.
pub fn dump_to_vec(format: &str, metric: Option<&str>) -> Result<Vec<u8>> {
    let (library, name, metric) = (require()?, c_string(format, "the format")?, optional(metric, "the metric")?);
    // SAFETY: each text is null or ends with NUL.
    let write = |fd| check(unsafe { library.dump_fd(fd, name.as_ptr(), pointer(&metric)) }, "dump", CAUSES);
    Ok(capture(write)?.1)
}

/// What a leak scan found. It displays as the report.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Leaks {
    /// The number of blocks that nothing points to any more.
    pub blocks: u64,
    /// Those blocks with their stacks, as `sonde leaks` lists them.
    pub report: String,
}

impl fmt::Display for Leaks {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.report)
    }
}

/// Scans the whole process for lost blocks, such as a cycle of `Rc`. The other threads are stopped meanwhile.
///
/// Every block since the process began must have been seen, as under `cargo sonde`.
pub fn check_leaks() -> Result<Leaks> {
    let library = require()?;
    let causes =
        [(ENOTSUP, "the heap was not exact from the start; run the program with `cargo sonde` or `sonde run`")];
    let (blocks, report) = capture(|fd| {
        let path = format!("/proc/self/fd/{fd}\0");
        // SAFETY: the path ends with NUL.
        check(unsafe { library.dump_leaks(path.as_ptr().cast(), 0) }, "scan for leaks", &causes)
    })?;
    Ok(Leaks { blocks, report: String::from_utf8_lossy(&report).into_owned() })
}
