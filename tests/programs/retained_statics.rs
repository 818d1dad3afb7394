// A map in a static, and Arcs of which some have two owners.
use std::collections::HashMap;
use std::sync::{Arc, Mutex};

struct State {
    sessions: HashMap<u64, Arc<Vec<u8>>>,
    pinned: Vec<Arc<Vec<u8>>>,
}

static TABLE: Mutex<Option<HashMap<u64, Vec<u8>>>> = Mutex::new(None);
static STATE: Mutex<Option<Arc<State>>> = Mutex::new(None);

extern "C" {
    fn exit(status: i32) -> !;
}

#[inline(never)]
fn payload(size: usize) -> Vec<u8> {
    std::hint::black_box(vec![1; size])
}

fn main() {
    *TABLE.lock().unwrap() = Some((0..500).map(|key| (key, payload(1000))).collect());
    let sessions: HashMap<_, _> = (0..100).map(|key| (key, Arc::new(payload(2000)))).collect();
    let pinned = (0..10).map(|key| sessions[&key].clone()).collect();
    *STATE.lock().unwrap() = Some(Arc::new(State { sessions, pinned }));
    let state = STATE.lock().unwrap();
    std::hint::black_box(state.as_ref().map(|state| state.sessions.len() + state.pinned.len()));
    // Rust's own way out rebuilds the standard output, whose padding can then hold a stale pointer.
    unsafe { exit(0) }
}
