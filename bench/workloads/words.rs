//! An inverted index built from many small strings and vectors. Usage: words DOCUMENTS
use std::collections::BTreeMap;

fn document(seed: u64) -> String {
    let words: Vec<String> = (1..=30).map(|n| format!("Word{}", seed * n * 2_654_435_761 % 5003)).collect();
    words.join(" ")
}

fn main() {
    let documents: u64 = std::env::args().nth(1).and_then(|text| text.parse().ok()).unwrap_or(40_000);
    let mut index: BTreeMap<String, Vec<u64>> = BTreeMap::new();
    for id in 0..documents {
        for word in document(id).split(' ') {
            index.entry(word.to_lowercase()).or_default().push(id);
        }
    }
    println!("{}", index.len());
}
