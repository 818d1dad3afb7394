//! A method, and a function inlined in it that allocates.
struct Shelf(Vec<u8>);

#[inline(always)]
fn fill(size: usize) -> Vec<u8> {
    Vec::with_capacity(size)
}

impl Shelf {
    #[inline(never)]
    fn stock(&mut self) {
        self.0 = fill(1234);
    }
}

fn main() {
    let mut shelf = Shelf(Vec::new());
    shelf.stock();
    println!("{:p}", shelf.0.as_ptr());
}
