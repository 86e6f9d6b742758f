//! The program that the row `package` builds outside the checkout.

#[global_allocator]
static HEAP: tagzone::StaticHeap<{ 64 * 1024 }> = tagzone::StaticHeap::new();

fn main() {
    let squares: Vec<String> = (1..=100).map(|n| (n * n).to_string()).collect();
    assert_eq!(squares[99], "10000");

    let heap = (&raw const HEAP).addr();
    let inside = heap..heap + size_of_val(&HEAP);
    assert!(
        squares
            .iter()
            .all(|it| inside.contains(&it.as_ptr().addr()))
    );
    println!("{} strings live in the static heap", squares.len());
}
