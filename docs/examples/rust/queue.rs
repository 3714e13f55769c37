//! A durable queue in a tokio service: handlers put jobs in, and a worker takes them out.
//!
//! It needs only `logweir-wal`. A job survives any crash from the moment that it is submitted, and
//! comes again until it is acknowledged.

use logweir_wal::{Channel, Consumer, Options, Result, Transaction};
use tokio::task::JoinSet;

/// What a request's handler calls. Calls that wait at the same time share one fsync.
async fn submit(queue: Channel, job: String) -> Result<()> {
    let mut put = Transaction::new();
    put.push(job.as_bytes());
    queue.commit_async(&mut put).await?; // Only now tell the client that it is accepted.
    Ok(())
}

/// Waits for jobs, does up to ten, and returns how many. A service calls this in a loop.
async fn work(jobs: &mut Consumer) -> Result<usize> {
    let batch = jobs.take_async(10).await?;
    for job in batch.iter() {
        // A crash before the acknowledgement repeats a job. Its position tells a repeat apart.
        println!("job {}: {}", job.position(), job.body().escape_ascii());
    }
    jobs.acknowledge_async(&batch.positions()).await?;
    Ok(batch.len())
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let dir = tempfile::tempdir()?;
    // Opening blocks, so do it before the service takes requests.
    let queue = Channel::open(dir.path(), Options::default())?;
    let mut jobs = queue.consumer("mailer")?;

    let requests = (0..25).map(|user| submit(queue.clone(), format!("welcome user {user}")));
    JoinSet::from_iter(requests).join_all().await.into_iter().collect::<Result<()>>()?;
    let mut done = work(&mut jobs).await?;

    // The service goes down with jobs taken and not acknowledged. After a restart they are back.
    jobs.take_async(10).await?;
    drop((queue, jobs));
    let queue = Channel::open(dir.path(), Options::default())?;
    let mut jobs = queue.consumer("mailer")?;
    while jobs.backlog() > 0 {
        done += work(&mut jobs).await?;
    }
    assert_eq!(done, 25);
    Ok(())
}

#[test]
fn every_job_is_done_across_a_restart() {
    main().unwrap();
}
