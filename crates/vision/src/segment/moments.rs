//! The mean and the principal axes of points.

use super::vector::Vector;

/// Sums over points, which add when sets are joined.
#[derive(Clone, Copy, Debug)]
pub struct Moments {
    pub count: f64,
    sums: [f64; 3],
    products: [[f64; 3]; 3],
}

impl Moments {
    pub const EMPTY: Self = Self { count: 0.0, sums: [0.0; 3], products: [[0.0; 3]; 3] };

    pub fn push(&mut self, point: Vector) {
        let sums = point.map(f64::from);
        self.add(&Self { count: 1.0, sums, products: sums.map(|a| sums.map(|b| a * b)) });
    }

    pub fn add(&mut self, other: &Self) {
        self.count += other.count;
        for a in 0..3 {
            self.sums[a] += other.sums[a];
            (0..3).for_each(|b| self.products[a][b] += other.products[a][b]);
        }
    }

    pub fn mean(&self) -> Vector {
        self.sums.map(|sum| (sum / self.count) as f32)
    }

    /// The root mean square distance from the mean.
    pub fn spread(&self) -> f32 {
        let squares =
            (0..3).map(|axis| self.products[axis][axis] - self.sums[axis].powi(2) / self.count);
        (squares.sum::<f64>() / self.count).max(0.0).sqrt() as f32
    }

    /// Standard deviations and their directions, from the greatest down, by Jacobi rotations.
    pub fn axes(&self) -> [(f32, Vector); 3] {
        let mean = self.sums.map(|sum| sum / self.count);
        let mut matrix = [0, 1, 2]
            .map(|a| [0, 1, 2].map(|b| self.products[a][b] / self.count - mean[a] * mean[b]));
        let mut axes = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0], [0.0, 0.0, 1.0]];
        for (p, q) in [(0, 1), (0, 2), (1, 2)].into_iter().cycle().take(12) {
            let (off, gap) = (2.0 * matrix[p][q], matrix[q][q] - matrix[p][p]);
            if off.abs() <= 1e-6 * gap.abs() {
                continue;
            }
            let tangent = off / (gap + (gap * gap + off * off).sqrt().copysign(gap));
            let cos = (1.0 + tangent * tangent).sqrt().recip();
            let turn = |a: f64, b: f64| (cos * (a - tangent * b), cos * (b + tangent * a));
            for row in &mut matrix {
                (row[p], row[q]) = turn(row[p], row[q]);
            }
            for at in 0..3 {
                (matrix[p][at], matrix[q][at]) = turn(matrix[p][at], matrix[q][at]);
                (axes[p][at], axes[q][at]) = turn(axes[p][at], axes[q][at]);
            }
        }
        let mut axes =
            [0, 1, 2].map(|at| (matrix[at][at].max(0.0).sqrt() as f32, axes[at].map(|v| v as f32)));
        axes.sort_by(|a, b| b.0.total_cmp(&a.0));
        axes
    }
}
