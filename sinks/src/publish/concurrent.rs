//! Works on several files at once, since calls to a store mostly wait for I/O.

use std::thread;

use parking_lot::Mutex;

/// Maps `items` on up to `threads` threads, this one among them, and keeps their order.
pub(super) fn map<T: Send, R: Send>(
    threads: usize,
    items: Vec<T>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let helpers = threads.min(items.len()).saturating_sub(1);
    let (queue, done) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(Vec::new()));
    let next = || queue.lock().next();
    let drain = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            done.lock().push((index, result));
        }
    };
    thread::scope(|scope| {
        for _ in 0..helpers {
            // If a thread cannot be started, the others do its share.
            let _ = thread::Builder::new().name("logweir-store".into()).spawn_scoped(scope, drain);
        }
        drain();
    });
    let mut done = done.into_inner();
    done.sort_by_key(|(index, _)| *index);
    done.into_iter().map(|(_, result)| result).collect()
}
