// The kinds of function whose names differ between Rust's two manglings, and an async function that is polled elsewhere.
use std::future::Future;
use std::hint::black_box;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Wake, Waker};

struct Cache<K, V>(Vec<(K, V)>);

impl<K, V> Cache<K, V> {
    #[inline(never)]
    fn add(&mut self, key: K, value: V) {
        self.0.push((key, value));
    }
}

pub struct Plain(Box<u64>);

mod elsewhere {
    impl super::Plain {
        #[inline(never)]
        pub fn grow(&self) {
            std::mem::forget(std::hint::black_box(vec![*self.0; 125]));
        }
    }
}

impl From<u8> for Plain {
    #[inline(never)]
    fn from(value: u8) -> Plain {
        Plain(Box::new(value.into()))
    }
}

impl From<u32> for Plain {
    #[inline(never)]
    fn from(value: u32) -> Plain {
        Plain(Box::new(u64::from(value) + 1))
    }
}

trait Describe {
    #[inline(never)]
    fn describe(&self) -> Box<u8> {
        Box::new(1)
    }
}

impl Describe for Plain {}

#[inline(never)]
fn parse<T: Default>() -> Box<T> {
    Box::default()
}

async fn render(count: u64) {
    for i in 0..count {
        black_box(Box::new(i));
    }
}

struct Idle;

impl Wake for Idle {
    fn wake(self: Arc<Self>) {}
}

fn main() {
    (0..10).for_each(|i| drop(black_box(Box::new(i))));
    (0..1000).for_each(|i| drop(black_box(Box::new(i))));

    let mut cache = Cache(Vec::new());
    cache.add(black_box(1u64), black_box(2u8));
    black_box((&cache.0, parse::<u32>(), parse::<u64>()));
    black_box(Plain::from(black_box(1u8))).grow();
    black_box(black_box(Plain::from(black_box(1u32))).describe());

    let mut task: Pin<Box<dyn Future<Output = ()>>> = black_box(Box::pin(render(black_box(500))));
    let _ = task.as_mut().poll(&mut Context::from_waker(&Waker::from(Arc::new(Idle))));
}
