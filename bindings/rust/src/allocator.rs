//! The wrapper for a global allocator.

use crate::{counts, library};
use std::alloc::{GlobalAlloc, Layout, System};
use std::any::TypeId;
use std::os::raw::c_void;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU8, Ordering};

/// Shows Sonde the blocks of any global allocator, also in a stripped build.
///
/// Whatever the inner allocator asks of malloc is left out, so no block counts twice. While nothing is switched on, it
/// adds two loads and a branch to each call.
///
/// ```
/// #[global_allocator]
/// static ALLOCATOR: sonde::Alloc<std::alloc::System> = sonde::Alloc::new(std::alloc::System);
/// # fn main() {}
/// ```
#[derive(Debug, Default)]
pub struct Alloc<A = System>(A);

impl<A> Alloc<A> {
    /// Wraps an allocator.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }

    /// Returns the wrapped allocator.
    pub const fn inner(&self) -> &A {
        &self.0
    }
}

/// Points to the flag that says whether calls take the slow path: the library's, or else one of the three below.
static FLAG: AtomicPtr<AtomicU8> = AtomicPtr::new(address(&FIRST_CALL));
static FIRST_CALL: AtomicU8 = AtomicU8::new(1);
static ALWAYS: AtomicU8 = AtomicU8::new(1);
static NEVER: AtomicU8 = AtomicU8::new(0);

const fn address(flag: *const AtomicU8) -> *mut AtomicU8 {
    flag as *mut AtomicU8
}

/// Sends calls down the slow path until they find the library, whose flag then takes over.
pub fn take_slow_path() {
    FLAG.store(address(&ALWAYS), Ordering::Release);
}

#[inline(always)]
fn is_watched() -> bool {
    // SAFETY: each flag is a static, here or in the library.
    unsafe { &*FLAG.load(Ordering::Acquire) }.load(Ordering::Relaxed) != 0
}

unsafe extern "C" fn call_closure<F: FnMut() -> *mut u8>(closure: *mut c_void) -> *mut u8 {
    (*closure.cast::<F>())()
}

/// `call` allocates if `old` is null, frees if `size` is 0, and otherwise resizes.
#[cold]
#[inline(never)]
unsafe fn watched_alloc<A: 'static, F: FnMut() -> *mut u8>(old: *mut u8, size: usize, mut call: F) -> *mut u8 {
    let flag = FLAG.load(Ordering::Acquire);
    let replace_flag = |new| FLAG.compare_exchange(flag, address(new), Ordering::Release, Ordering::Relaxed).is_ok();
    if let Some(library) = library::present() {
        if ptr::eq(flag, &FIRST_CALL) || ptr::eq(flag, &ALWAYS) {
            replace_flag(library.allocator_flag());
        }
        // The system's allocator is malloc, whose hooks count a block in less time and memory.
        if TypeId::of::<A>() == TypeId::of::<System>() && library.sees_malloc() != 0 {
            return call();
        }
        return library.allocator_call(call_closure::<F>, ptr::addr_of_mut!(call).cast(), old, size);
    }
    if ptr::eq(flag, &FIRST_CALL) {
        replace_flag(&NEVER);
    }
    let block = call();
    if size == 0 || !block.is_null() {
        counts::count_without_library(!old.is_null(), size);
    }
    block
}

// SAFETY: each method calls the inner allocator's once, with the same arguments, and returns its result.
unsafe impl<A: GlobalAlloc + 'static> GlobalAlloc for Alloc<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !is_watched() {
            return self.0.alloc(layout);
        }
        watched_alloc::<A, _>(ptr::null_mut(), layout.size(), move || self.0.alloc(layout))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if !is_watched() {
            return self.0.alloc_zeroed(layout);
        }
        watched_alloc::<A, _>(ptr::null_mut(), layout.size(), move || self.0.alloc_zeroed(layout))
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !is_watched() {
            return self.0.realloc(old, layout, size);
        }
        watched_alloc::<A, _>(old, size, move || self.0.realloc(old, layout, size))
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !is_watched() {
            return self.0.dealloc(block, layout);
        }
        watched_alloc::<A, _>(block, 0, move || {
            self.0.dealloc(block, layout);
            ptr::null_mut()
        });
    }
}
