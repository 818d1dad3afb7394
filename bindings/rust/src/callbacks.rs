//! Calls a closure for every allocation and free.

use crate::error::{check, ENOSPC};
use crate::library::{require, Library, OnAlloc, OnFree};
use crate::Result;
use std::cell::Cell;
use std::os::raw::c_void;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::{fmt, process};

/// What happened to a block. A realloc is a free and then an allocation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// The block has just been allocated.
    Alloc {
        /// Where it is.
        address: usize,
        /// The bytes that were asked for.
        size: usize,
    },
    /// The block is being freed.
    Free {
        /// Where it is.
        address: usize,
    },
}

type Callback = Box<dyn Fn(Event) + Send + Sync>;

thread_local! {
    static IS_IN_CALLBACK: Cell<bool> = const { Cell::new(false) };
}

/// A panic must not unwind through the allocator.
unsafe fn deliver(context: *mut c_void, event: Event) {
    IS_IN_CALLBACK.with(|flag| flag.set(true));
    if catch_unwind(AssertUnwindSafe(|| (*context.cast::<Callback>())(event))).is_err() {
        process::abort();
    }
    IS_IN_CALLBACK.with(|flag| flag.set(false));
}

unsafe extern "C" fn on_alloc(context: *mut c_void, block: *mut c_void, size: usize) {
    deliver(context, Event::Alloc { address: block as usize, size });
}

unsafe extern "C" fn on_free(context: *mut c_void, block: *mut c_void) {
    deliver(context, Event::Free { address: block as usize });
}

/// Removes its callback when it is dropped, and waits until no other thread is in it.
#[must_use = "the callback is removed when this is dropped"]
pub struct Subscription {
    library: Library,
    callback: *mut Callback,
    // The library knows a callback by these addresses, and Rust does not promise that a function has only one.
    functions: (OnAlloc, OnFree),
}

// SAFETY: the pointer owns a callback that is Send and Sync.
unsafe impl Send for Subscription {}
unsafe impl Sync for Subscription {}

impl fmt::Debug for Subscription {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Subscription").finish_non_exhaustive()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        // SAFETY: after a 0, no other thread is in the callback. If any thread may be, the callback is never freed.
        unsafe {
            let result = self.library.callbacks_remove(self.functions.0, self.functions.1, self.callback.cast());
            if result == 0 && !IS_IN_CALLBACK.with(Cell::get) {
                drop(Box::from_raw(self.callback));
            }
        }
    }
}

/// Calls `callback` for every allocation and free, on the thread that makes it, whether or not the heap is on.
///
/// The callback may allocate, and does not hear of that. It can interrupt any code that allocates, so it must not take a
/// lock that such code holds; prefer atomics. If it panics, the process aborts.
pub fn on_allocations(callback: impl Fn(Event) + Send + Sync + 'static) -> Result<Subscription> {
    let library = require()?;
    let callback: *mut Callback = Box::into_raw(Box::new(Box::new(callback)));
    let functions: (OnAlloc, OnFree) = (on_alloc, on_free);
    // SAFETY: the callback lives until it has been removed, or is freed here if the library has not kept it.
    let result = unsafe { library.callbacks_add(functions.0, functions.1, callback.cast()) };
    if let Err(error) = check(result, "add a callback", &[(ENOSPC, "8 are there already; drop a subscription")]) {
        drop(unsafe { Box::from_raw(callback) });
        return Err(error);
    }
    Ok(Subscription { library, callback, functions })
}
