//! Prints the nanoseconds that one use of the crate takes in the quickest of many rounds, which noise can only have made
//! slower. Usage: crate_costs pairs|label|restore COUNT [load]

use std::alloc::{alloc, dealloc, Layout};
use std::time::Instant;

#[cfg(wrapped)]
#[global_allocator]
static ALLOCATOR: sonde::Alloc = sonde::Alloc::new(std::alloc::System);

const ROUNDS: usize = 1000;

fn measure(count: usize, work: impl Fn(usize)) {
    let round = |_| {
        let start = Instant::now();
        (0..count).for_each(&work);
        start.elapsed()
    };
    println!("{:.2}", (0..ROUNDS).map(round).min().unwrap().as_nanos() as f64 / count as f64);
}

fn main() {
    let arguments: Vec<String> = std::env::args().collect();
    let count = arguments[2].parse::<usize>().unwrap() / ROUNDS + 1;
    if arguments.len() > 3 {
        sonde::load().unwrap();
    }
    let routes: Vec<String> = (0..64).map(|number| format!("/api/v1/route/{number}")).collect();
    let sets: Vec<_> = routes.iter().map(|route| sonde::Labels::default().with("route", route)).collect();
    let layout = Layout::new::<[u64; 8]>();
    // A guard switches twice, so it is forgotten.
    match arguments[1].as_str() {
        "label" => measure(count, |number| std::mem::forget(sonde::label("route", &routes[number % 64]))),
        "restore" => measure(count, |number| std::mem::forget(sets[number % 64].enter())),
        _ => measure(count, |_| unsafe {
            let block = alloc(layout);
            block.write_volatile(0);
            dealloc(block, layout);
        }),
    }
}
