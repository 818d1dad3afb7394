//! A program whose global allocator is jemalloc under the names that Rust's crate gives it. It loses 500 pairs of nodes.
use std::alloc::{GlobalAlloc, Layout};
use std::hint::black_box;
use std::sync::{Arc, Mutex};

extern "C" {
    fn _rjem_mallocx(size: usize, flags: i32) -> *mut u8;
    fn _rjem_rallocx(block: *mut u8, size: usize, flags: i32) -> *mut u8;
    fn _rjem_sdallocx(block: *mut u8, size: usize, flags: i32);
}

struct Jemalloc;

fn flags(layout: Layout) -> i32 {
    layout.align().trailing_zeros() as i32
}

unsafe impl GlobalAlloc for Jemalloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        _rjem_mallocx(layout.size(), flags(layout))
    }
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        _rjem_rallocx(block, size, flags(layout))
    }
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        _rjem_sdallocx(block, layout.size(), flags(layout))
    }
}

#[global_allocator]
static ALLOCATOR: Jemalloc = Jemalloc;

struct Node {
    other: Mutex<Option<Arc<Node>>>,
}

#[inline(never)]
fn make_pair(is_cycle: bool) {
    let first = Arc::new(Node { other: Mutex::new(None) });
    let second = Arc::new(Node { other: Mutex::new(Some(first.clone())) });
    if is_cycle {
        *first.other.lock().unwrap() = Some(second.clone());
    }
    black_box(&second);
}

fn main() {
    let worker = std::thread::spawn(|| {
        let mut words = Vec::new();
        for i in 0..1000 {
            make_pair(black_box(i % 2 == 0));
            words.push(i.to_string());
        }
        words.len()
    });
    println!("{}", worker.join().unwrap());
}
