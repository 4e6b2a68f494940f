//! The `fanout` workload under criterion, for comparing one commit with another.

use criterion::{Criterion, Throughput};
use deputize_benches::fanout::{Fanout, WIDTH};

fn main() -> anyhow::Result<()> {
    let (tokio, team) =
        (tokio::runtime::Builder::new_current_thread().enable_time().build()?, Fanout::new()?);
    let mut criterion = Criterion::default().configure_from_args();
    criterion
        .benchmark_group("fanout")
        .throughput(Throughput::Elements(WIDTH as u64))
        .bench_function("session", |bencher| {
            bencher.to_async(&tokio).iter(async || assert!(team.session().await.is_ok()));
        });
    criterion.final_summary();
    Ok(())
}
