//! Finds the live blocks that split free space.

use std::cmp::Reverse;
use std::ops::Range;

use crate::snapshot::{Snapshot, State};

/// More live blocks together than this are land, not an island.
const MOST_BLOCKS: usize = 16;
/// A hole inside an island is at most this fraction of the free run on either side.
const HOLE_DIVISOR: u64 = 16;
/// A walk in slices leaves gaps where blocks merged. Larger ones are not assumed to be free.
const LARGEST_FREE_GAP: u64 = 256;

/// A few live blocks with free space on both sides.
pub struct Island {
    /// Indices into [`Snapshot::blocks`].
    pub blocks: Vec<usize>,
    pub free_below: u64,
    pub free_above: u64,
    /// The free run that there would be without these blocks.
    pub opens: Range<u64>,
}

impl Island {
    pub fn opens_bytes(&self) -> u64 {
        self.opens.end - self.opens.start
    }
}

/// Something that is not free space: a live block, or (with no index) a wall that cannot go.
struct Obstacle {
    range: Range<u64>,
    live: Option<usize>,
}

/// The free runs of a heap, which lie between its obstacles.
pub struct FreeSpace {
    /// Each region's obstacles in address order, with a wall at both ends.
    regions: Vec<Vec<Obstacle>>,
}

impl FreeSpace {
    /// Takes linear time.
    pub fn of(snapshot: &Snapshot) -> Self {
        // Where lines were lost, any gap may hide a live block.
        let largest_gap = if snapshot.is_whole() {
            LARGEST_FREE_GAP
        } else {
            0
        };
        let wall = |range| Obstacle { range, live: None };
        let areas = snapshot
            .areas()
            .into_iter()
            .filter(|area| !area.blocks.is_empty());
        let regions = areas.map(|area| {
            let mut reached = snapshot.blocks[area.blocks.start].start;
            let mut obstacles = vec![wall(reached..reached)];
            for index in area.blocks {
                let block = &snapshot.blocks[index];
                if block.start.saturating_sub(reached) > largest_gap {
                    obstacles.push(wall(reached..block.start));
                }
                if !block.state.is_free() {
                    let covered = obstacles.last().map_or(0, |last| last.range.end);
                    obstacles.push(Obstacle {
                        range: block.start.max(covered)..block.end.max(covered),
                        live: (block.state == State::Live).then_some(index),
                    });
                }
                reached = reached.max(block.end);
            }
            obstacles.push(wall(reached..reached));
            obstacles
        });
        Self {
            regions: regions.collect(),
        }
    }

    pub fn largest_run(&self) -> u64 {
        let pairs = self
            .regions
            .iter()
            .flat_map(|obstacles| obstacles.windows(2));
        pairs
            .map(|pair| pair[1].range.start - pair[0].range.end)
            .max()
            .unwrap_or(0)
    }

    /// The worst islands that hold a `wanted` block, in O(n log n). No block is in two of them.
    ///
    /// They rank by the smaller of their two free runs, which is the space that they cut off.
    /// By the sum, any block beside the largest free run would come first.
    pub fn islands(&self, most: usize, wanted: impl Fn(usize) -> bool) -> Vec<Island> {
        let mut candidates = Vec::new();
        for (region, obstacles) in self.regions.iter().enumerate() {
            for first in 1..obstacles.len() {
                let below = free_before(obstacles, first);
                let mut hole = 0;
                for last in
                    (first..first + MOST_BLOCKS).take_while(|&last| obstacles[last].live.is_some())
                {
                    let above = free_before(obstacles, last + 1);
                    let cut_off = below.min(above);
                    if cut_off > 0 && hole <= cut_off / HOLE_DIVISOR {
                        candidates.push((
                            Reverse((cut_off, below.max(above))),
                            region,
                            first,
                            last,
                        ));
                    }
                    hole = hole.max(above);
                    if below == 0 || hole > below / HOLE_DIVISOR {
                        break;
                    }
                }
            }
        }
        candidates.sort_unstable();
        let mut taken: Vec<Vec<bool>> = self
            .regions
            .iter()
            .map(|all| vec![false; all.len()])
            .collect();
        let islands = candidates
            .into_iter()
            .filter_map(|(_, region, first, last)| {
                let (obstacles, taken) = (&self.regions[region], &mut taken[region][first..=last]);
                if taken.contains(&true) {
                    return None;
                }
                taken.fill(true);
                Some(Island {
                    blocks: obstacles[first..=last]
                        .iter()
                        .filter_map(|one| one.live)
                        .collect(),
                    free_below: free_before(obstacles, first),
                    free_above: free_before(obstacles, last + 1),
                    opens: obstacles[first - 1].range.end..obstacles[last + 1].range.start,
                })
            });
        islands
            .filter(|island| island.blocks.iter().any(|&block| wanted(block)))
            .take(most)
            .collect()
    }
}

fn free_before(obstacles: &[Obstacle], index: usize) -> u64 {
    obstacles[index].range.start - obstacles[index - 1].range.end
}
