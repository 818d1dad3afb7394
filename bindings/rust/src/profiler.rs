//! What `profiler!()` expands to. The library starts a recorder of its own if it finds SONDE_OUTPUT as it loads.

use crate::error::{c_string, EEXIST};
use crate::library::{self, variable};
use crate::{Error, Result};
use std::ffi::{CString, OsString};
use std::io::{self, Write};
use std::os::raw::c_char;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicPtr, Ordering};
use std::{env, process, ptr};

extern "C" {
    static environ: AtomicPtr<*mut c_char>;
}

/// Adds variables by putting a longer copy of the environment in place. setenv would free the old array under any thread
/// that is reading it, and an async runtime has started its threads before the first line of `main`.
fn add_variables(added: Vec<CString>) {
    let mut entries: Vec<*mut c_char> = added.into_iter().map(CString::into_raw).collect();
    // SAFETY: the environment is null or ends with a null entry, and neither array is ever freed here.
    unsafe {
        let mut entry = environ.load(Ordering::Acquire);
        while !entry.is_null() && !(*entry).is_null() {
            entries.push(*entry);
            entry = entry.add(1);
        }
        entries.push(ptr::null_mut());
        environ.store(entries.leak().as_mut_ptr(), Ordering::Release);
    }
}

fn default_name() -> OsString {
    let program = env::current_exe().unwrap_or_default();
    let mut name = program.file_name().unwrap_or_else(|| "program".as_ref()).to_owned();
    name.push(format!(".{}.sonde", process::id()));
    name
}

fn is_recorded() -> bool {
    library::present().is_some() && variable("SONDE_RECORDER").is_some()
}

/// Returns the file's name if a recording has begun.
fn start(path: Option<&Path>) -> Result<Option<OsString>> {
    if is_recorded() {
        return Ok(None);
    }
    if library::present().is_some() {
        let message = "libsonde was loaded before profiler!(); put that first in main, or set SONDE_OUTPUT";
        return Err(Error::new(EEXIST, message));
    }
    let output = variable("SONDE_OUTPUT").or_else(|| path.map(Into::into)).unwrap_or_else(default_name);
    let defaults = [("SONDE_OUTPUT", output.as_bytes()), ("SONDE_CPU", b"250"), ("SONDE_HEAP", b"exact")];
    let missing = defaults.iter().filter(|(name, _)| variable(name).is_none());
    let added = missing.map(|(name, value)| c_string([name.as_bytes(), b"=", value].concat(), "the path"));
    let added = added.collect::<Result<_>>()?;
    library::require_after(|| add_variables(added))?;
    if !is_recorded() {
        // The library has said why on stderr. With no file to come, the program should not pay for counting.
        crate::stop_cpu().and_then(|()| crate::stop_heap())?;
        return Ok(None);
    }
    Ok(Some(output))
}

/// Starts the recording, or says on stderr why not.
pub fn start_profiler(path: Option<&Path>) {
    // A closed stderr is no reason to panic.
    let _ = match start(path) {
        Ok(None) => Ok(()),
        Ok(Some(output)) => writeln!(io::stderr(), "sonde: recording to {}", Path::new(&output).display()),
        Err(error) => writeln!(io::stderr(), "sonde: not profiling: {error}"),
    };
}
