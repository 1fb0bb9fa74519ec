//! The categories of object, and how their instances vary.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::solid::Shape::{self, Ball, Block, Cone, Ring, Tube};
use super::solid::{Solid, Vector};

/// A shape, its centre and half sizes in millimetres, and whether it has the accent colour.
type Part = (Shape, Vector, Vector, bool);

/// A name, a typical hue, and the parts.
#[rustfmt::skip]
const FAMILIES: [(&str, f32, &[Part]); 13] = [
    ("mug", 0.60, &[(Tube(1.0), [-10., 45., 0.], [38., 45., 38.], false), (Cone(1.0), [-10., 20., 0.], [37., 20., 37.], true), (Ring, [44., 46., 0.], [17., 27., 8.], true)]),
    ("bottle", 0.40, &[(Cone(1.0), [0., 48., 0.], [30., 48., 30.], false), (Ball, [0., 96., 0.], [30., 28., 30.], false), (Cone(0.9), [0., 136., 0.], [12., 20., 12.], true)]),
    ("apple", 0.00, &[(Ball, [0., 40., 0.], [46., 41., 46.], false), (Cone(1.4), [0., 86., 0.], [3., 9., 3.], true), (Ball, [15., 88., 0.], [13., 3., 7.], true)]),
    ("box", 0.10, &[(Block, [0., 36., 0.], [52., 36., 34.], false), (Block, [0., 74., 0.], [55., 6., 37.], true)]),
    ("mushroom", 0.04, &[(Cone(0.75), [0., 30., 0.], [21., 30., 21.], true), (Ball, [0., 66., 0.], [48., 22., 48.], false)]),
    ("bowl", 0.50, &[(Tube(2.1), [0., 26., 0.], [32., 22., 32.], false), (Cone(1.0), [0., 4., 0.], [33., 4., 33.], true)]),
    ("lamp", 0.13, &[(Cone(0.8), [0., 6., 0.], [32., 6., 32.], true), (Cone(1.0), [0., 42., 0.], [6., 32., 6.], true), (Cone(0.5), [0., 96., 0.], [46., 26., 46.], false)]),
    ("can", 0.75, &[(Cone(1.0), [0., 50., 0.], [34., 50., 34.], false), (Cone(0.85), [0., 103., 0.], [34., 4., 34.], true)]),
    ("duck", 0.14, &[(Ball, [-6., 30., 0.], [50., 31., 36.], false), (Ball, [22., 74., 0.], [24., 24., 23.], false), (Ball, [48., 70., 0.], [15., 5., 11.], true)]),
    ("teapot", 0.56, &[(Ball, [0., 38., 0.], [46., 39., 46.], false), (Ring, [-56., 44., 0.], [18., 22., 6.], true), (Ball, [52., 52., 0.], [22., 8., 8.], false), (Ball, [0., 80., 0.], [10., 9., 10.], true)]),
    ("cone", 0.06, &[(Block, [0., 4., 0.], [44., 4., 44.], true), (Cone(0.15), [0., 58., 0.], [33., 50., 33.], false)]),
    ("truck", 0.95, &[(Block, [-18., 42., 0.], [40., 26., 28.], false), (Block, [42., 34., 0.], [18., 18., 26.], true), (Ball, [38., 14., 0.], [14., 14., 36.], true), (Ball, [-34., 14., 0.], [14., 14., 36.], true)]),
    ("pear", 0.24, &[(Ball, [0., 36., 0.], [39., 37., 39.], false), (Ball, [0., 70., 0.], [23., 33., 23.], false), (Cone(1.2), [0., 110., 0.], [3., 10., 3.], true)]),
];

/// Each family comes in these proportions, which make further categories.
const BUILDS: [(&str, Vector); 4] = [
    ("", [1.0, 1.0, 1.0]),
    ("tall_", [0.85, 1.35, 0.85]),
    ("low_", [1.15, 0.7, 1.15]),
    ("oval_", [1.2, 1.0, 0.7]),
];

pub fn category_name(category: usize) -> String {
    let (family, round) = (FAMILIES[category % FAMILIES.len()].0, category / FAMILIES.len());
    let build = BUILDS[round % BUILDS.len()].0;
    match round / BUILDS.len() {
        0 => format!("{build}{family}"),
        series => format!("{build}{family}{}", series + 1),
    }
}

/// One instance: its solids, and how they are painted.
#[derive(Clone)]
pub struct Object {
    /// Each with whether it has the accent colour.
    pub solids: Vec<(Solid, bool)>,
    pub gloss: f32,
    ground: Vector,
    figure: Vector,
    accent: Vector,
    pattern: usize,
    /// Repeats of the pattern in a millimetre.
    frequency: f32,
}

impl Object {
    /// A category has typical colours and a pattern, from which its instances stray.
    pub fn new(category: usize, typical: &mut Pcg64Mcg, own: &mut Pcg64Mcg) -> Self {
        const PATTERNS: usize = 5;
        let ((_, hue, parts), round) =
            (FAMILIES[category % FAMILIES.len()], category / FAMILIES.len());
        let build = BUILDS[round % BUILDS.len()].1;
        let size = own.random_range(0.85..1.15);
        let stretch = build.map(|side| side * size * own.random_range(0.88..1.12));
        let place = |&(shape, centre, half_size, is_accent): &Part| {
            let girth = own.random_range(0.94..1.06);
            let centre = [0, 1, 2].map(|axis| centre[axis] * stretch[axis]);
            let half_size =
                [0, 1, 2].map(|axis| half_size[axis] * stretch[axis] * [girth, 1.0, girth][axis]);
            (Solid { shape, centre, half_size }, is_accent)
        };
        let solids = parts.iter().map(place).collect();
        let hue = hue + 0.27 * round as f32 + own.random_range(-0.08..0.08);
        let pattern = (category + usize::from(own.random_bool(0.15))) % PATTERNS;
        Self {
            solids,
            gloss: own.random_range(0.1..0.5),
            ground: paint(hue, own.random_range(0.55..0.9), own.random_range(0.7..0.95)),
            figure: paint(hue + own.random_range(-0.1..0.1), own.random_range(0.1..0.4), 0.97),
            accent: paint(
                hue + own.random_range(0.3..0.7),
                own.random_range(0.2..0.6),
                own.random_range(0.35..0.8),
            ),
            pattern,
            frequency: typical.random_range(0.035..0.06) * own.random_range(0.8..1.25),
        }
    }

    /// One solid of one colour that stands on the table. `size` is its width, height and depth.
    pub fn plain(shape: Shape, size: Vector, hue: f32) -> Self {
        let half_size = size.map(|side| side / 2.0);
        let (solid, accent) =
            (Solid { shape, centre: [0.0, half_size[1], 0.0], half_size }, paint(hue, 0.7, 0.8));
        let (ground, figure) = (accent, accent);
        Self {
            solids: vec![(solid, true)],
            gloss: 0.1,
            ground,
            figure,
            accent,
            pattern: 0,
            frequency: 0.0,
        }
    }

    /// How far it reaches from its vertical axis.
    pub fn footprint(&self) -> f32 {
        let reach = |(solid, _): &(Solid, bool)| {
            let [x, z] = [0, 2].map(|axis| solid.centre[axis].abs() + solid.reach(axis));
            if matches!(solid.shape, Block) { x.hypot(z) } else { x.max(z) }
        };
        self.solids.iter().map(reach).fold(0.0, f32::max)
    }

    /// The colour at a point of the surface, from 0 to 1.
    pub fn albedo(&self, point: Vector, is_accent: bool) -> Vector {
        if is_accent {
            return self.accent;
        }
        let [x, y, z] = point.map(|position| wave(position * self.frequency));
        let strength = match self.pattern {
            0 => y - 0.3,
            1 => x + y + z - 0.9,
            2 => 2.0 * x * y * z,
            3 => x - 0.3,
            _ => 0.1 * x * z - 0.08,
        };
        let blend = (0.5 + 4.0 * strength).clamp(0.0, 1.0);
        [0, 1, 2].map(|at| self.ground[at] + blend * (self.figure[at] - self.ground[at]))
    }
}

/// A triangle wave from −1 to 1 with a period of 1, for phases above −1024.
pub fn wave(phase: f32) -> f32 {
    let phase = phase + 1024.0;
    4.0 * (phase - phase as i32 as f32 - 0.5).abs() - 1.0
}

/// Red, green and blue from hue, saturation and value.
pub fn paint(hue: f32, saturation: f32, value: f32) -> Vector {
    [0.0, 2.0, 1.0].map(|third| {
        let pure = (0.5 + 1.5 * wave(hue + third / 3.0)).clamp(0.0, 1.0);
        value * (1.0 - saturation * (1.0 - pure))
    })
}
