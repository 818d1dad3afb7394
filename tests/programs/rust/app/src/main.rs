//! A program with the crate's allocator, around malloc or around one that never calls it. usage: app SCENARIO

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{RefCell, UnsafeCell};
use std::rc::Rc;
use std::sync::atomic::{AtomicUsize, Ordering};

struct Inner(UnsafeCell<[u8; 16 << 20]>, AtomicUsize);

unsafe impl Sync for Inner {}

unsafe impl GlobalAlloc for Inner {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if !cfg!(feature = "bump") {
            return System.alloc(layout);
        }
        let start = self.0.get().cast::<u8>().add(self.1.fetch_add(layout.size() + layout.align(), Ordering::Relaxed));
        start.add(start.align_offset(layout.align()))
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !cfg!(feature = "bump") {
            System.dealloc(block, layout);
        }
    }
}

#[global_allocator]
static ALLOCATOR: sonde::Alloc<Inner> = sonde::Alloc::new(Inner(UnsafeCell::new([0; 16 << 20]), AtomicUsize::new(0)));

/// Makes 102 allocations of 103,000 bytes, of which one is a realloc.
#[inline(never)]
fn make_rows() -> Vec<Vec<u8>> {
    let _guard = sonde::label("step", "rows");
    let mut rows = Vec::with_capacity(25);
    rows.reserve_exact(100);
    for _ in 0..100 {
        rows.push(helper::row(1000));
    }
    rows
}

struct Node(RefCell<Option<Rc<Node>>>);

#[inline(never)]
fn lose_a_cycle() {
    let node = Rc::new(Node(RefCell::new(None)));
    *node.0.borrow_mut() = Some(Rc::new(Node(RefCell::new(Some(node.clone())))));
}

fn main() -> sonde::Result<()> {
    match std::env::args().nth(1).unwrap_or_default().as_str() {
        "profiler" => sonde::profiler!(),
        "killed" => {
            sonde::profiler!("killed.sonde");
            let _rows = make_rows();
            std::process::abort();
        }
        "count" => println!("{:?}", sonde::count_allocations(make_rows).1),
        "metrics" => {
            sonde::start_heap(sonde::Heap::Exact)?;
            let _rows = make_rows();
            sonde::dump("own.pb.gz", Some("allocs"))?;
            print!("{}", sonde::Snapshot::take()?.to_prometheus());
            return Ok(());
        }
        "leaks" => {
            let _rows = make_rows();
            std::thread::spawn(lose_a_cycle).join().unwrap();
            let leaks = sonde::check_leaks()?;
            println!("{} lost\n{leaks}", leaks.blocks);
        }
        "fail" => std::process::exit(7),
        _ => {}
    }
    println!("{} rows", make_rows().len());
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn makes_the_rows_once() {
        assert_eq!(super::make_rows().len(), 100);
    }

    #[test]
    fn makes_the_rows_twice() {
        assert_eq!(super::make_rows(), super::make_rows());
    }
}
