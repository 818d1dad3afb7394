//! Finds libsonde at run time, and declares the functions of sonde.h.

use crate::counts::Counts;
use crate::snapshot::Snapshot;
use crate::{Error, Result};
use std::ffi::{CStr, CString, OsString};
use std::os::raw::{c_char, c_int, c_uint, c_ulong, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering};
use std::sync::Mutex;
use std::{env, mem, ptr};

extern "C" {
    fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> *mut c_void;
    fn dlerror() -> *const c_char;
    fn getauxval(kind: c_ulong) -> c_ulong;
}

const RTLD_DEFAULT: *mut c_void = ptr::null_mut();
const RTLD_NOW: c_int = 2;
const RTLD_GLOBAL: c_int = 0x100;
const AT_SECURE: c_ulong = 23;

/// Opened with this before its path, the library redirects the program's calls to malloc.
const BINDING_PREFIX: &[u8] = b"//.";

pub type AllocatorFunction = unsafe extern "C" fn(*mut c_void) -> *mut u8;
pub type OnAlloc = unsafe extern "C" fn(*mut c_void, *mut c_void, usize);
pub type OnFree = unsafe extern "C" fn(*mut c_void, *mut c_void);

/// Proves that the library is in the process. It is never unloaded.
#[derive(Clone, Copy, Debug)]
pub struct Library(());

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        struct Addresses { $($name: AtomicPtr<c_void>,)* }

        static ADDRESSES: Addresses = Addresses { $($name: AtomicPtr::new(ptr::null_mut()),)* };

        /// Threads may run this at once, since they all store the same addresses.
        fn resolve_all(handle: *mut c_void) -> bool {
            $(resolve(handle, concat!("sonde_", stringify!($name), "\0"), &ADDRESSES.$name))&&*
        }

        impl Library {
            $(
                #[inline(always)]
                pub unsafe fn $name(self, $($argument: $type),*) -> $result {
                    let address = ADDRESSES.$name.load(Ordering::Relaxed);
                    mem::transmute::<*mut c_void, unsafe extern "C" fn($($type),*) -> $result>(address)($($argument),*)
                }
            )*
        }
    };
}

functions! {
    fn cpu_start(hz: c_uint) -> c_int;
    fn cpu_stop() -> c_int;
    fn cpu_rate() -> c_uint;
    fn heap_start(mean_bytes: usize) -> c_int;
    fn heap_stop() -> c_int;
    fn heap_interval() -> usize;
    fn leaks_at_exit(enabled: c_int) -> c_int;
    fn reset() -> c_int;
    fn dump(path: *const c_char, format: *const c_char, metric: *const c_char) -> c_int;
    fn dump_fd(fd: c_int, format: *const c_char, metric: *const c_char) -> c_int;
    fn dump_leaks(path: *const c_char, flags: c_uint) -> i64;
    fn snapshot_take(snapshot: *mut Snapshot, flags: c_uint) -> c_int;
    fn snapshot_json(snapshot: *const Snapshot, buffer: *mut u8, size: usize) -> c_int;
    fn allocator_call(function: AllocatorFunction, context: *mut c_void, old: *mut u8, size: usize) -> *mut u8;
    fn allocator_flag() -> *const AtomicU8;
    fn sees_malloc() -> c_int;
    fn counts_begin(counts: *mut Counts) -> c_int;
    fn counts_end(counts: *mut Counts) -> c_int;
    fn label_set_bytes(key: *const u8, key_length: usize, value: *const u8, value_length: usize) -> c_int;
    fn labels_save() -> u32;
    fn labels_restore(labels: u32) -> c_int;
    fn callbacks_add(on_alloc: OnAlloc, on_free: OnFree, context: *mut c_void) -> c_int;
    fn callbacks_remove(on_alloc: OnAlloc, on_free: OnFree, context: *mut c_void) -> c_int;
    fn phase_begin(name: *const c_char, repetition: u64, iterations: u64) -> c_int;
    fn phase_end() -> c_int;
    fn phase_invalidate(reason: *const c_char) -> c_int;
    fn phase_set_iterations(iterations: u64) -> c_int;
    fn phase_limit(iterations: u64) -> u64;
}

fn resolve(handle: *mut c_void, name: &str, place: &AtomicPtr<c_void>) -> bool {
    // SAFETY: the name ends with NUL, and the handle is the default one or comes from dlopen.
    let address = unsafe { dlsym(handle, name.as_ptr().cast()) };
    if address.is_null() {
        // SAFETY: this only clears the message, so that the program does not take it for one of its own.
        unsafe { dlerror() };
        return false;
    }
    place.store(address, Ordering::Relaxed);
    true
}

// The state only ever rises.
const NOT_SOUGHT: u8 = 0;
const ABSENT: u8 = 1;
const PRESENT: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(NOT_SOUGHT);

/// Returns the library if it is in the process already. The global allocator calls this, so it must not allocate.
#[inline]
pub fn present() -> Option<Library> {
    #[cold]
    fn seek() -> bool {
        let state = if resolve_all(RTLD_DEFAULT) { PRESENT } else { ABSENT };
        STATE.fetch_max(state, Ordering::AcqRel).max(state) == PRESENT
    }
    let state = STATE.load(Ordering::Acquire);
    (state == PRESENT || (state == NOT_SOUGHT && seek())).then_some(Library(()))
}

/// A setuid program must not load what its user's variables name.
pub fn variable(name: &str) -> Option<OsString> {
    // SAFETY: getauxval takes any number.
    env::var_os(name).filter(|value| !value.is_empty() && unsafe { getauxval(AT_SECURE) } == 0)
}

/// The library lies in ../lib from the `sonde` command, which may be reached through a link.
fn locate() -> Option<PathBuf> {
    let beside = |command: &Path| {
        let library = command.canonicalize().ok()?.parent()?.parent()?.join("lib/libsonde.so.1");
        library.is_file().then_some(library)
    };
    if let Some(command) = variable("SONDE_COMMAND") {
        return beside(command.as_ref());
    }
    let path = variable("PATH").unwrap_or_default();
    let folders = env::split_paths(&path).chain(["/usr/local/bin", "/usr/bin"].map(PathBuf::from));
    folders.filter(|folder| folder.is_absolute()).find_map(|folder| beside(&folder.join("sonde")))
}

fn open(before_opening: impl FnOnce()) -> Result<Library> {
    const TOO_OLD: &str = "the libsonde that was found is older than this crate; upgrade Sonde";
    if resolve(RTLD_DEFAULT, "sonde_reset\0", &AtomicPtr::default()) {
        return resolve_all(RTLD_DEFAULT).then_some(Library(())).ok_or_else(|| Error::unavailable(TOO_OLD));
    }
    let path = locate().ok_or_else(|| {
        Error::unavailable("Sonde was not found; install it, and put `sonde` on PATH or name it in SONDE_COMMAND")
    })?;
    let name = CString::new([BINDING_PREFIX, path.as_os_str().as_bytes()].concat()).expect("a path has no NUL");
    before_opening();
    // SAFETY: the name ends with NUL, and so does the message that follows a failure.
    let handle = unsafe { dlopen(name.as_ptr(), RTLD_NOW | RTLD_GLOBAL) };
    if handle.is_null() {
        let reason = unsafe { CStr::from_ptr(dlerror()) }.to_string_lossy();
        return Err(Error::unavailable(format!("cannot load libsonde ({reason}); link the program with shared glibc")));
    }
    resolve_all(handle).then_some(Library(())).ok_or_else(|| Error::unavailable(TOO_OLD))
}

/// Returns the library, and opens it if need be. A failure is remembered, so the search is made once.
pub fn require_after(before_opening: impl FnOnce()) -> Result<Library> {
    static OUTCOME: Mutex<Option<Result<Library>>> = Mutex::new(None);
    if let Some(library) = present() {
        return Ok(library);
    }
    let mut outcome = OUTCOME.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    let library = outcome.get_or_insert_with(|| open(before_opening)).clone()?;
    STATE.store(PRESENT, Ordering::Release);
    crate::allocator::take_slow_path();
    Ok(library)
}

pub fn require() -> Result<Library> {
    require_after(|| ())
}

/// Loads the library with nothing switched on, so that labels count and `sonde attach` works from here on.
///
/// The library is sought in `../lib` from the `sonde` command: the one that `SONDE_COMMAND` names, or else the one on
/// `PATH`. It reads its variables, such as `SONDE_OUTPUT`, as it loads. Every function that returns a [`Result`], except
/// for phases, loads it too.
pub fn load() -> Result<()> {
    require().map(drop)
}
