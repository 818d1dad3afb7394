//! A service whose two routes spawn the same function. It is its own client, and prints each route's CPU nanoseconds.

use sonde::FutureExt;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicU64, Ordering};

extern "C" {
    fn clock_gettime(clock: i32, time: *mut [i64; 2]) -> i32;
}

fn thread_cpu_ns() -> u64 {
    const CLOCK_THREAD_CPUTIME_ID: i32 = 3;
    let mut time = [0; 2];
    unsafe { clock_gettime(CLOCK_THREAD_CPUTIME_ID, &mut time) };
    (time[0] * 1_000_000_000 + time[1]) as u64
}

static ROUTES: [(&str, usize, AtomicU64); 2] = [("/a", 2, AtomicU64::new(0)), ("/b", 4, AtomicU64::new(0))];

/// Allocates 10 blocks, and computes for 100 ms.
#[inline(never)]
fn step(spent: &AtomicU64) {
    let start = thread_cpu_ns();
    let mut blocks = [(); 10].map(|()| vec![1_u8; 100]);
    while thread_cpu_ns() - start < 100_000_000 {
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

async fn serve(mut stream: TcpStream, path: String) {
    let (route, steps, spent) = ROUTES.iter().find(|route| route.0 == path.trim()).unwrap();
    let handler = async { tokio::spawn(work(*steps, spent).with_current_labels()).await.unwrap() };
    handler.with_label("route", route).await;
    stream.write_all(b"ok").unwrap();
}

// The sockets are the standard library's, since tokio's take several times as long to compile.
fn main() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    sonde::profiler!("service.sonde");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let mut clients = Vec::new();
    for (route, ..) in ROUTES.iter().cycle().take(8) {
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        writeln!(client, "{route}").unwrap();
        clients.push(client);

        let (stream, mut path) = (listener.accept().unwrap().0, String::new());
        BufReader::new(&stream).read_line(&mut path).unwrap();
        runtime.spawn(serve(stream, path));
    }
    for mut client in clients {
        assert_eq!(client.read_to_end(&mut Vec::new()).unwrap(), 2);
    }
    for (route, _, spent) in &ROUTES {
        println!("{route} {}", spent.load(Ordering::Relaxed));
    }
}
