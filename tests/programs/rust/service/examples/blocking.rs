// A Tokio service that sleeps in the right places and, with an argument, also in a task.
use std::thread::sleep;
use std::time::Duration;

#[inline(never)]
fn sleeps_in_task() {
    sleep(Duration::from_millis(200));
}

#[inline(never)]
fn sleeps_rightly() {
    sleep(Duration::from_millis(300));
}

fn main() {
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(2).build().unwrap();
    runtime.block_on(async {
        let pooled = tokio::spawn(async { tokio::task::spawn_blocking(sleeps_rightly).await.unwrap() });
        let in_place = tokio::spawn(async { tokio::task::block_in_place(sleeps_rightly) });
        if std::env::args().count() > 1 {
            tokio::spawn(async { sleeps_in_task() }).await.unwrap();
        }
        pooled.await.unwrap();
        in_place.await.unwrap();
    });
}
