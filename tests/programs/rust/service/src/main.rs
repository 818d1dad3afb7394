//! A service whose two routes spawn the same function. It is its own client, and prints each route's CPU nanoseconds.

use sonde::FutureExt;
use std::sync::atomic::{AtomicU64, Ordering};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
}

fn thread_cpu_ns() -> u64 {
    const CLOCK_THREAD_CPUTIME_ID: i32 = 3;
    let mut time = [0; 2];
    unsafe { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time) };
    (time[0] * 1_000_000_000 + time[1]) as u64
}

static ROUTES: [(&str, usize, AtomicU64); 2] = [("/a", 1, AtomicU64::new(0)), ("/b", 2, AtomicU64::new(0))];

/// Allocates 10 blocks, and computes for 25 ms.
#[inline(never)]
fn step(spent: &AtomicU64) {
    let start = thread_cpu_ns();
    let mut blocks = [(); 10].map(|()| vec![1_u8; 100]);
    while thread_cpu_ns() - start < 25_000_000 {
        for round in 0..20_000 {
            unsafe { blocks[round % 10].as_mut_ptr().write_volatile(round as u8) };
        }
    }
    spent.fetch_add(thread_cpu_ns() - start, Ordering::Relaxed);
}

async fn work(steps: usize, spent: &AtomicU64) {
    for _ in 0..steps {
        step(spent);
        let _ = tokio::task::yield_now().await;
    }
}

async fn serve(stream: TcpStream) {
    let (mut stream, mut path) = (BufReader::new(stream), String::new());
    stream.read_line(&mut path).await.unwrap();
    let (route, weight, spent) = ROUTES.iter().find(|route| route.0 == path.trim()).unwrap();
    let handler = async { tokio::spawn(work(2 * *weight, spent).with_current_labels()).await.unwrap() };
    handler.with_label("route", route).await;
    stream.write_all(b"ok").await.unwrap();
}

async fn request(address: std::net::SocketAddr, route: &str) {
    let mut stream = TcpStream::connect(address).await.unwrap();
    stream.write_all(format!("{route}\n").as_bytes()).await.unwrap();
    assert_eq!(stream.read_to_end(&mut Vec::new()).await.unwrap(), 2);
}

fn main() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_io().build().unwrap();
    sonde::profiler!("service.sonde");
    runtime.block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            loop {
                tokio::spawn(serve(listener.accept().await.unwrap().0));
            }
        });
        let clients: Vec<_> = (0..32).map(|number| tokio::spawn(request(address, ROUTES[number % 2].0))).collect();
        for client in clients {
            client.await.unwrap();
        }
    });
    for (route, _, spent) in &ROUTES {
        println!("{route} {}", spent.load(Ordering::Relaxed));
    }
}
