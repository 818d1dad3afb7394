//! A `GlobalAlloc` wrapper that shows Sonde the blocks of any allocator, here a bump allocator that never calls malloc.
//!
//!     rustc -O -g --edition=2021 library.rs -L PREFIX/lib && ./library

use std::alloc::{GlobalAlloc, Layout};
use std::cell::UnsafeCell;
use std::os::raw::{c_char, c_int};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{io, ptr};

const SONDE_HEAP_EXACT: usize = 1;

#[link(name = "sonde")]
extern "C" {
    fn sonde_heap_start(mean_bytes: usize) -> c_int;
    fn sonde_dump(path: *const c_char, format: *const c_char, metric: *const c_char) -> c_int;
    fn sonde_note_alloc(block: *const u8, size: usize) -> c_int;
    fn sonde_note_free(block: *const u8) -> c_int;
}

/// Wraps any allocator. Around `System` nothing is counted twice, so it can stay in place whichever is chosen.
pub struct Noted<A>(pub A);

unsafe impl<A: GlobalAlloc> GlobalAlloc for Noted<A> {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let block = self.0.alloc(layout);
        sonde_note_alloc(block, layout.size());
        block
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        let block = self.0.alloc_zeroed(layout);
        sonde_note_alloc(block, layout.size());
        block
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        sonde_note_free(block);
        self.0.dealloc(block, layout);
    }

    // The old block is noted first: once it has moved, another thread may be given its address.
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        sonde_note_free(old);
        let block = self.0.realloc(old, layout, size);
        if block.is_null() {
            sonde_note_alloc(old, layout.size());
        } else {
            sonde_note_alloc(block, size);
        }
        block
    }
}

const BUMP_SIZE: usize = 4 << 20;

struct Bump {
    memory: UnsafeCell<[u8; BUMP_SIZE]>,
    used: AtomicUsize,
}

// Each byte is handed out once.
unsafe impl Sync for Bump {}

unsafe impl GlobalAlloc for Bump {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let room = layout.size() + layout.align();
        let offset = self.used.fetch_add(room, Ordering::Relaxed);
        if offset + room > BUMP_SIZE {
            return ptr::null_mut();
        }
        let start = self.memory.get().cast::<u8>().add(offset);
        start.add(start.align_offset(layout.align()))
    }

    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Noted<Bump> = Noted(Bump { memory: UnsafeCell::new([0; BUMP_SIZE]), used: AtomicUsize::new(0) });

fn check(result: c_int) -> io::Result<()> {
    match result {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(-result)),
    }
}

#[inline(never)]
fn make_rows() -> Vec<Vec<u8>> {
    (0..100).map(|row| vec![row; 1000]).collect()
}

fn main() -> io::Result<()> {
    check(unsafe { sonde_heap_start(SONDE_HEAP_EXACT) })?;
    let rows = make_rows();
    check(unsafe { sonde_dump(b"live.folded\0".as_ptr().cast(), ptr::null(), b"live\0".as_ptr().cast()) })?;
    println!("{} rows; see live.folded", rows.len());
    Ok(())
}
