// One thread holds a Mutex or an RwLock in turn in two functions, while another waits. It prints how long each held it.
use std::sync::{mpsc, Mutex, RwLock};
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

static COUNTER: Mutex<u64> = Mutex::new(0);
static TABLE: RwLock<u64> = RwLock::new(0);

#[inline(always)]
fn hold(kind: &str, is_held: &mpsc::Sender<()>, milliseconds: u64) -> u128 {
    let _counter = (kind == "mutex").then(|| COUNTER.lock().unwrap());
    let _table = (kind != "mutex").then(|| TABLE.write().unwrap());
    is_held.send(()).unwrap();
    let began = Instant::now();
    sleep(Duration::from_millis(milliseconds));
    began.elapsed().as_nanos()
}

#[no_mangle]
#[inline(never)]
fn holds_long(kind: &str, is_held: &mpsc::Sender<()>) -> u128 {
    hold(kind, is_held, 90)
}

#[no_mangle]
#[inline(never)]
fn holds_briefly(kind: &str, is_held: &mpsc::Sender<()>) -> u128 {
    hold(kind, is_held, 30)
}

fn main() {
    let kind = std::env::args().nth(1).unwrap();
    let ((is_held, turns), (is_done, ends)) = (mpsc::channel(), mpsc::channel());
    let wanted = kind.clone();
    spawn(move || {
        for () in turns {
            match wanted.as_str() {
                "mutex" => *COUNTER.lock().unwrap() += 1,
                "writers" => *TABLE.write().unwrap() += 1,
                _ => drop(TABLE.read().unwrap()),
            }
            is_done.send(()).unwrap();
        }
    });
    println!("ready");
    std::io::stdin().read_line(&mut String::new()).unwrap();
    let (mut long, mut brief) = (0, 0);
    for _ in 0..6 {
        long += holds_long(&kind, &is_held);
        ends.recv().unwrap();
        brief += holds_briefly(&kind, &is_held);
        ends.recv().unwrap();
    }
    println!("holds_long {} holds_briefly {}", long, brief);
}
