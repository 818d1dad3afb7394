// Allocates through iterators, a trait, closures, a hash map and a thread.
use std::collections::HashMap;
use std::hint::black_box;

trait Grow {
    fn grow(&self) -> Vec<u8>;
}

struct Plain;

impl Grow for Plain {
    #[inline(never)]
    fn grow(&self) -> Vec<u8> {
        black_box(vec![1; 1000])
    }
}

impl<T> Grow for [T; 2] {
    #[inline(never)]
    fn grow(&self) -> Vec<u8> {
        black_box(vec![2; 3000])
    }
}

#[inline(never)]
fn index(count: u64) -> HashMap<u64, String> {
    let mut map = HashMap::new();
    for key in 0..count {
        map.insert(key, format!("value {}", key));
    }
    map
}

fn main() {
    black_box((Plain.grow(), [0u8; 2].grow(), index(5000)));
    black_box((0..10).map(|size| black_box(vec![0u8; size + 1])).collect::<Vec<_>>());
    std::thread::spawn(|| drop(black_box(index(100)))).join().unwrap();
}
