//! Around the system's allocator, both the wrapper and malloc's hooks could count a block.

#[global_allocator]
static ALLOCATOR: sonde::Alloc = sonde::Alloc::new(std::alloc::System);

#[test]
fn a_block_counts_once() -> sonde::Result<()> {
    sonde::start_heap(sonde::Heap::Exact)?;
    let (_block, counts) = sonde::count_allocations(|| vec![1_u8; 1_000_003]);
    assert_eq!((counts.allocs, counts.allocated), (1, 1_000_003));
    assert!(matches!(sonde::Snapshot::take_quick()?.live(), Some(1_000_003..=1_100_000)));
    Ok(())
}
