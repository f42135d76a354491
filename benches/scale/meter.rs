//! Reads a process's memory and CPU time from Linux, and prints results.

use std::time::{Duration, Instant};

use crate::support::Server;

pub fn report(what: &str, figure: String) {
    println!("{what:<58} {figure}");
}

fn memory(pid: u32, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let kibibytes: f64 =
        status.lines().find_map(|line| line.strip_prefix(field))?.split_whitespace().next()?.parse().ok()?;
    Some(kibibytes / 1024.0)
}

/// In MiB; `None` once the process has ended.
pub fn peak_memory(pid: u32) -> Option<f64> {
    memory(pid, "VmHWM:")
}

pub fn resident_memory(pid: u32) -> f64 {
    memory(pid, "VmRSS:").unwrap()
}

fn cpu_seconds(pid: u32) -> f64 {
    user_and_system_seconds(pid, 11)
}

/// Of the children that have been waited for.
pub fn children_cpu_seconds() -> f64 {
    user_and_system_seconds(std::process::id(), 13)
}

fn user_and_system_seconds(pid: u32, first_field: usize) -> f64 {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    let fields = stat.rsplit_once(')').unwrap().1.split_whitespace();
    fields.skip(first_field).take(2).map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / 100.0
}

/// The percentage of one core that a process uses while `work` runs.
pub fn cpu_share(pid: u32, work: impl FnOnce()) -> f64 {
    let before = cpu_seconds(pid);
    let seconds = timed(work).0;
    100.0 * (cpu_seconds(pid) - before) / seconds
}

pub fn timed<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let start = Instant::now();
    let result = work();
    (start.elapsed().as_secs_f64(), result)
}

/// The given percentile, in milliseconds, of how long `count` calls take.
pub fn percentile(percent: usize, count: usize, mut call: impl FnMut(usize)) -> f64 {
    let mut times: Vec<f64> = (0..count).map(|number| timed(|| call(number)).0 * 1000.0).collect();
    times.sort_by(f64::total_cmp);
    times[(count * percent).div_ceil(100) - 1]
}

/// Calls `step` `count` times at an even pace; a late step is not skipped.
pub fn paced(count: u64, every: Duration, mut step: impl FnMut(u64)) {
    let start = Instant::now();
    for number in 0..count {
        std::thread::sleep((every * number as u32).saturating_sub(start.elapsed()));
        step(number);
    }
}

/// Polls often, since the wait is what is measured.
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(900), "gave up waiting for {what}");
        std::thread::sleep((start.elapsed() / 50).clamp(Duration::from_millis(5), Duration::from_millis(100)));
    }
}

/// The value of a metric that has no labels; `None` until it has one.
pub fn metric(server: &Server, name: &str) -> Option<f64> {
    let body = server.get("/metrics").success().body;
    body.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok())
}
