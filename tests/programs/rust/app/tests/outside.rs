#[test]
fn asks_the_helper_for_a_row() {
    assert_eq!(helper::row(5000).len(), 5000);
}
