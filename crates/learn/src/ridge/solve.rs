//! Ridge regression onto one-hot targets, under which a class gains nothing by having more examples.
//!
//! A class's mean is its signal plus the noise of its examples. With more examples there is less
//! noise, so plain ridge regression trusts that class more, and gives it whatever looks a little
//! new. Weighting the examples does not help, as there are far more dimensions than examples.
//! Here each class's block of the Gram matrix gets the noise that its mean would have if the class
//! were as small as the smallest. With classes of one size that is nothing.
//!
//! Examples of no class have targets of 0. They can take the place of a bias, so that whatever is
//! unlike every example scores about 0 too.

use cfk_core::{Error, Result};
use faer::linalg::solvers::Solve;
use faer::{Mat, Side};
use ndarray::{Array1, Array2, ArrayView2};

/// The square of a constant feature, large enough that the bias is hardly regularised.
const CONSTANT: f64 = 10.0;
/// The least variance that vectors are scaled by, as a fraction of their squared length. Without it,
/// what hardly varies among the examples would give huge scores in another scene.
const LEAST_VARIANCE: f64 = 0.25;

/// A class scores `products · coefficients + bias`, from a vector's dot products with the examples.
/// An example of the class scores about 1 more than for other classes. With a bias, the targets
/// of an example sum to 0.
#[derive(Clone, Debug)]
pub struct Ridge {
    /// `[examples, classes]`.
    pub coefficients: Array2<f32>,
    /// `[classes]`.
    pub bias: Array1<f32>,
}

impl Ridge {
    /// Fits examples with this Gram matrix. Each has a positive weight, and one of `taught` classes, of
    /// which none is empty, or else the index after them for no class. `penalty` is in units of the examples' variance.
    pub fn fit(
        gram: ArrayView2<f32>,
        classes: &[usize],
        taught: usize,
        weights: &[f32],
        penalty: f32,
        has_bias: bool,
    ) -> Result<Self> {
        let (count, outputs) = (classes.len(), classes.iter().max().map_or(0, |last| last + 1));
        let members = Mat::from_fn(count, outputs, |row, class| f64::from(classes[row] == class));
        let sizes = Vec::from_iter(members.col_iter().map(|own| own.sum()));
        // The Gram matrix of the classes' means, and each class's mean squared length.
        let (mut means, mut lengths) = (Mat::<f64>::zeros(outputs, outputs), vec![0.0; outputs]);
        for (row, &class) in classes.iter().enumerate() {
            lengths[class] += f64::from(gram[(row, row)]) / sizes[class];
            for (&product, &other) in gram.row(row).iter().zip(classes) {
                means[(other, class)] += f64::from(product) / (sizes[class] * sizes[other]);
            }
        }
        let length = lengths.iter().sum::<f64>() / outputs as f64;
        let variance =
            (length - means.sum() / (outputs * outputs) as f64).max(LEAST_VARIANCE * length);
        let (scale, penalty) =
            (if variance > 1e-30 { variance.recip() } else { 0.0 }, f64::from(penalty));

        let system = Mat::from_fn(count, count, |row, column| {
            let own = if row == column { penalty / f64::from(weights[row]) } else { 0.0 };
            scale * f64::from(gram[(column, row)]) + own
        });
        let solved = solve(&system, &members)?;
        // The same Gram matrix, once what varies within the classes is discounted.
        let whitened = solve(&(members.transpose() * &solved), &Mat::identity(outputs, outputs))?;
        let smallest = sizes[..taught].iter().copied().fold(f64::MAX, f64::min);
        let noise = |class: usize| {
            let scatter = scale * (lengths[class] - means[(class, class)]).max(0.0);
            (sizes[class] > 1.0).then(|| scatter * sizes[class] / (sizes[class] - 1.0))
        };
        let added = |class: usize| {
            let (size, own) = (sizes[class], noise(class).unwrap_or_default());
            // Sums over the smaller classes, each by how much noisier its mean is.
            let [mut total, mut theirs, mut after, mut before] = [0.0; 4];
            for other in 0..taught {
                let distance = |all: &Mat<f64>| {
                    all[(class, class)] + all[(other, other)] - 2.0 * all[(class, other)]
                };
                let share = (sizes[other].recip() - size.recip()).max(0.0);
                total += share;
                // A few examples tell little of their own noise.
                theirs += share * own.midpoint(noise(other).unwrap_or(own).min(own));
                after +=
                    share * (distance(&whitened) - penalty * (size.recip() + sizes[other].recip()));
                before += share * scale * distance(&means);
            }
            // Where examples are many for their dimensions, whitening leaves little of the noise.
            let left = (after / before.max(1e-30)).clamp(0.0, 1.0);
            (left * theirs / total.max(1e-30) + penalty) * (smallest.recip() - size.recip())
        };
        let (constant, mean) =
            if has_bias { (CONSTANT, (taught as f64).recip()) } else { (0.0, 0.0) };
        let evened = Mat::from_fn(outputs, outputs, |class, other| {
            whitened[(class, other)]
                + constant
                + if class == other && class < taught { added(class) } else { 0.0 }
        });
        let targets =
            Mat::from_fn(outputs, taught, |class, output| f64::from(class == output) - mean);
        // By Woodbury's identity, this solves the examples' equations with those terms added.
        let of_classes = solve(&evened, &targets)?;
        let solution = solved * (whitened * &of_classes);
        Ok(Self {
            coefficients: Array2::from_shape_fn((count, taught), |place| {
                (scale * solution[place]) as f32
            }),
            bias: of_classes.col_iter().map(|own| (constant * own.sum()) as f32).collect(),
        })
    }

    /// The `[vectors, classes]` scores of `[vectors, examples]` dot products.
    pub fn scores(&self, products: ArrayView2<f32>) -> Array2<f32> {
        products.dot(&self.coefficients) + &self.bias
    }
}

fn solve(system: &Mat<f64>, right: &Mat<f64>) -> Result<Mat<f64>> {
    let factors = system.llt(Side::Lower);
    Ok(factors
        .map_err(|_| Error::input("the classifier's equations cannot be solved"))?
        .solve(right))
}

#[cfg(test)]
mod tests {
    use ndarray::Axis;
    use rand::{RngExt, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    #[test]
    fn a_class_of_two_is_found_as_often_as_one_of_two_hundred() {
        for (dimensions, signal) in [(20, 1.1), (200, 0.45), (1000, 0.27)] {
            let mut random = Pcg64::seed_from_u64(0);
            let mut noise = |rows| {
                Array2::from_shape_fn((rows, dimensions), |_| random.random_range(-1.0..1.0))
            };
            let signals: Array2<f32> = noise(2) * signal + noise(1) * 0.5;
            let mut draw =
                |classes: &[usize]| signals.select(Axis(0), classes) + noise(classes.len());
            let classes = Vec::from_iter((0..202).map(|row| usize::from(row >= 200)));
            let examples = draw(&classes);
            let ridge =
                Ridge::fit(examples.dot(&examples.t()).view(), &classes, 2, &[1.0; 202], 0.2, true);
            for class in 0..2 {
                let scores =
                    ridge.as_ref().unwrap().scores(draw(&[class; 100]).dot(&examples.t()).view());
                let found = scores.column(class).iter().filter(|&&score| score > 0.0).count();
                assert!(found >= 90, "{found} of class {class} in {dimensions} dimensions");
            }
        }
    }
}
