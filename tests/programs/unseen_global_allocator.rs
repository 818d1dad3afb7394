//! Leaks 64 MB through a global allocator that cuts blocks from a static array. It frees nothing.
use std::alloc::{GlobalAlloc, Layout};
use std::sync::atomic::{AtomicUsize, Ordering};

static mut MEMORY: [u8; 1 << 26] = [0; 1 << 26];

struct Arena(AtomicUsize);

unsafe impl GlobalAlloc for Arena {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let offset = self.0.fetch_add(layout.size() + layout.align(), Ordering::Relaxed);
        let start = std::ptr::addr_of_mut!(MEMORY).cast::<u8>().add(offset);
        start.add(start.align_offset(layout.align()))
    }
    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}

#[global_allocator]
static ALLOCATOR: Arena = Arena(AtomicUsize::new(0));

fn main() {
    for _ in 0..1000 {
        std::mem::forget(std::hint::black_box(vec![1u8; 64_000]));
    }
}
