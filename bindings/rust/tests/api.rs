//! The crate against the real library, which it must find by itself. The switches are the process's, so one test has them.

use sonde::{count_allocations, Counts, Event, FutureExt, Heap, Labels, Snapshot};
use std::future::Future;
use std::pin::Pin;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread;

#[inline(never)]
fn make_rows(count: usize, size: usize) -> Vec<Vec<u8>> {
    (0..count).map(|_| vec![1; size]).collect()
}

#[test]
fn counts_leave_out_other_threads() {
    let count = |rows: usize| {
        for _ in 0..200 {
            let (_rows, counts) = count_allocations(|| make_rows(rows, 100));
            assert_eq!(counts, Counts { allocs: rows as u64 + 1, allocated: rows as u64 * 124, frees: 0 });
        }
    };
    for thread in [10, 20, 30].map(|rows| thread::spawn(move || count(rows))) {
        thread.join().unwrap();
    }
}

#[test]
fn counts_nest_and_outlast_a_panic() {
    assert!(std::panic::catch_unwind(|| count_allocations(|| panic!("on purpose"))).is_err());
    let (inner, outer) = count_allocations(|| (make_rows(1, 8), count_allocations(|| drop(make_rows(2, 8))).1).1);
    assert_eq!((inner.allocs, inner.frees, outer.allocs, outer.frees), (3, 3, 5, 5));
}

#[test]
fn switches_snapshots_and_dumps() -> sonde::Result<()> {
    let error = sonde::dump_to_vec("folded", Some("allocs")).unwrap_err();
    assert!(error.to_string().contains("sonde::start_heap()"), "{error}");
    assert!(sonde::start_cpu(1_000_000).unwrap_err().to_string().contains("10,000"));
    assert_eq!((sonde::cpu_rate(), sonde::heap_mode(), Snapshot::take_quick()?.live()), (None, None, None));

    sonde::start_cpu(0)?;
    sonde::start_heap(Heap::Exact)?;
    assert_eq!((sonde::cpu_rate(), sonde::heap_mode()), (Some(250), Some(Heap::Exact)));
    let _rows = make_rows(7, 1_000_003);
    let snapshot = Snapshot::take()?;
    assert!(snapshot.live() > Some(7_000_000) && snapshot.rss() > Some(7_000_000));
    let live = snapshot.live().unwrap();
    assert!(snapshot.to_json().replace(' ', "").contains(&format!("\"live\":{live},")));
    assert!(snapshot.to_prometheus().contains(&format!("\nsonde_heap_live_bytes {live}\n")));
    let folded = String::from_utf8(sonde::dump_to_vec("folded", Some("live"))?).unwrap();
    assert!(folded.lines().any(|line| line.contains("make_rows") && line.ends_with(" 7000021")), "{folded}");

    assert!(sonde::dump("/no/such/folder.svg", None).unwrap_err().to_string().contains("/no/such/folder.svg"));
    assert!(sonde::dump_to_vec("jpeg", None).unwrap_err().to_string().contains("sonde help export"));
    assert!(sonde::check_leaks().unwrap_err().to_string().contains("cargo sonde"));
    sonde::stop_cpu()?;
    sonde::stop_heap()?;
    sonde::reset()
}

#[test]
fn a_callback_hears_of_blocks_until_it_is_dropped() -> sonde::Result<()> {
    let heard = Arc::new(AtomicUsize::new(0));
    let counter = heard.clone();
    let subscription = sonde::on_allocations(move |event| {
        if let Event::Alloc { size: 4321, .. } = event {
            counter.fetch_add(make_rows(1, 4321).len(), Ordering::Relaxed);
        }
    })?;
    make_rows(5, 4321);
    drop(subscription);
    make_rows(5, 4321);
    assert_eq!((heard.load(Ordering::Relaxed), Arc::strong_count(&heard)), (5, 1));
    Ok(())
}

#[test]
fn a_phase_gives_its_verdict() -> sonde::Result<()> {
    sonde::load()?;
    sonde::phase("parse", 0, 10)?.end()?;
    let phase = sonde::phase("parse", 1, 10)?;
    phase.invalidate("the checksum differs");
    assert!(phase.end().unwrap_err().to_string().contains("invalidated"));
    drop(sonde::phase("parse", 2, 10)?);
    assert!(sonde::phase("", 0, 0).unwrap_err().to_string().contains("1 to 255 bytes"));
    Ok(())
}

struct NoWake;

impl Wake for NoWake {
    fn wake(self: Arc<Self>) {}
}

struct YieldOnce(bool);

impl Future for YieldOnce {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        match std::mem::replace(&mut self.0, true) {
            true => Poll::Ready(()),
            false => Poll::Pending,
        }
    }
}

fn poll<F: Future>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(&Waker::from(Arc::new(NoWake))))
}

#[test]
fn labels_follow_a_future_to_another_thread() -> sonde::Result<()> {
    sonde::load()?;
    let both = Labels::default().with("route", "/a").with("tenant", "x");
    let task = async {
        YieldOnce(false).await;
        Labels::current()
    };
    let mut task = Box::pin(task.with_label("route", "/a").with_label("tenant", "x"));
    assert!(poll(task.as_mut()).is_pending() && Labels::current() == Labels::default() && both != Labels::default());
    assert_eq!(thread::spawn(move || poll(task.as_mut())).join().unwrap(), Poll::Ready(both));
    Ok(())
}

#[test]
fn a_cancelled_future_leaves_no_labels_behind() -> sonde::Result<()> {
    sonde::load()?;
    let task = async {
        let _guard = sonde::label("step", "parse");
        YieldOnce(false).await;
    };
    let mut task = Box::pin(task.with_label("route", "/a"));
    assert!(poll(task.as_mut()).is_pending());
    drop(task);
    assert_eq!(Labels::current(), Labels::default());
    Ok(())
}
