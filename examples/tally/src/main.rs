//! Counts the words of a made-up text. `tally` makes a new string for every word, even one that it has seen.
use std::collections::HashMap;

fn make_text(words: usize) -> String {
    let line: String = (0..1000).map(|i| format!("Word{i} ")).collect();
    line.repeat(words / 1000)
}

fn tally(text: &str) -> HashMap<String, usize> {
    let mut counts = HashMap::new();
    for word in text.split_whitespace() {
        let key = word.to_lowercase();
        *counts.entry(key).or_insert(0) += 1;
    }
    counts
}

fn main() {
    println!("{} different words", tally(&make_text(3_000_000)).len());
}

#[test]
fn case_does_not_matter() {
    assert_eq!(tally("One one")["one"], 2);
}
