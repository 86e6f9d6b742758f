//! A game that streams its world, in a heap that is only a little larger than its peak.

#[path = "../benches/streaming/tools.rs"]
mod tools;
#[path = "../benches/streaming/workload.rs"]
mod workload;

const LEVELS: usize = 5;
const SLACK: usize = 1_200_000;

fn main() {
    let workload = workload::Workload::new(7, LEVELS);
    let mut memory = Box::new_uninit_slice(workload.peak_bytes + SLACK);
    println!(
        "{LEVELS} levels, with at most {} kB live, in a heap with {} kB to spare\n",
        workload.peak_bytes / 1000,
        SLACK / 1000
    );
    for tools in tools::Tools::CHOICES {
        match tools.play(&workload, &mut memory, 10) {
            Ok(mean) => println!(
                "{:12}survives, with a mean fragmentation of {mean}%",
                tools.name
            ),
            Err(level) => println!("{:12}runs out of memory in level {level}", tools.name),
        }
    }
}
