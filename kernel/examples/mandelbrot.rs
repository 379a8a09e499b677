//! A parallel computation with `num-complex` from crates.io. Each goroutine borrows
//! one row of the picture.

#![no_std]

use gokern::prelude::*;
use num_complex::Complex64;

const WIDTH: usize = 78;
const HEIGHT: usize = 25;

fn shade(column: usize, row: usize) -> u8 {
    let c = Complex64::new(column as f64 / 28.0 - 2.1, (row as f64 - 12.0) / 11.0);
    let orbit = core::iter::successors(Some(c), |z| Some(z * z + c));
    match orbit.take(20_000).position(|z| z.norm_sqr() > 4.0) {
        Some(steps) => b" .:-=+*"[(steps / 3).min(6)],
        None => b'#',
    }
}

fn main() {
    let (mut picture, start) = ([[0; WIDTH]; HEIGHT], Instant::now());
    scope(|s| {
        for (row, pixels) in picture.iter_mut().enumerate() {
            s.go(move || *pixels = core::array::from_fn(|column| shade(column, row)));
        }
    });
    let elapsed = start.elapsed();

    for row in &picture {
        println!("{}", str::from_utf8(row).unwrap().trim_end());
    }
    println!("{HEIGHT} rows on {} Ps in {elapsed:.0?}", runtime::gomaxprocs());
}
