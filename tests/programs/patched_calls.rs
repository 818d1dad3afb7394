//! A release build with generics, trait objects and panics, whose functions in `work` are patched.
use std::collections::BTreeMap;
use std::hint::black_box;

mod work {
    pub trait Shape {
        fn area(&self) -> f64;
    }

    pub struct Square(pub f64);

    impl Shape for Square {
        #[inline(never)]
        fn area(&self) -> f64 {
            self.0 * self.0
        }
    }

    #[inline(never)]
    pub fn largest<T: PartialOrd + Copy>(values: &[T]) -> T {
        values.iter().fold(values[0], |best, &value| if value > best { value } else { best })
    }

    #[inline(never)]
    pub fn checked(value: u64) -> u64 {
        assert!(value % 10 != 0);
        value * 2
    }
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    let (mut sum, mut words) = (0.0, BTreeMap::new());
    for i in 0..1000u64 {
        let shape: Box<dyn work::Shape> = black_box(Box::new(work::Square(i as f64)));
        sum += shape.area() + work::largest(black_box(&[1.5, i as f64][..]));
        sum += work::largest(black_box(&[7, i][..])) as f64;
        sum += std::panic::catch_unwind(|| work::checked(black_box(i))).unwrap_or(1) as f64;
        *words.entry(format!("{:x}", i * i % 97)).or_insert(0) += 1;
    }
    println!("{sum} {words:?}");
}
