//! The commands on descriptor sets and point clouds.

use cfk::Model;
use cfk::model::Features;
use cfk_reference::{relative_error, samples};
use ndarray::{Array2, Array3, Axis, array, s};
use safetensors::Dtype;
use safetensors::tensor::TensorView;

use crate::sandbox::Sandbox;

/// Writes a mixture as another tool would: three tensors, and no metadata.
fn write_mixture(sandbox: &Sandbox, weights: &[f32], means: &Array2<f32>, variances: &Array2<f32>) {
    let parts = [
        ("weights", vec![weights.len()], weights),
        ("means", means.shape().to_vec(), means.as_slice().unwrap()),
        ("variances", variances.shape().to_vec(), variances.as_slice().unwrap()),
    ];
    let tensors = parts.map(|(name, shape, values)| {
        (name, TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values)).unwrap())
    });
    sandbox.write("gmm", safetensors::serialize(tensors, None).unwrap());
}

fn unit_gaussian() -> Sandbox {
    let sandbox = Sandbox::new();
    write_mixture(&sandbox, &[1.0], &array![[0.0]], &array![[1.0]]);
    sandbox
}

#[test]
fn a_unit_gaussian_gives_the_values_worked_out_by_hand() {
    let sandbox = unit_gaussian();
    let cases: [(&[f32], _, &[f32]); 6] = [
        (&[2.0], "--alpha 1 --no-l2", &[2.0, 2.12132]),
        (&[2.0], "--alpha 1 --no-l2 --convention skimage", &[0.0, 2.0, -2.12132]),
        (&[2.0], "--no-l2 --blocks weight,mean", &[0.0, 2.0_f32.sqrt()]),
        (&[2.0], "--blocks variance --hard", &[1.0]),
        (&[40.0], "--alpha 1 --no-l2", &[40.0, 1130.6637]),
        (&[1.0, -1.0], "", &[0.0, 0.0]),
    ];
    for backend in ["cpu", "gpu"] {
        for (set, options, expected) in cases {
            sandbox.write_array("set.npy", &ndarray::aview1(set).insert_axis(Axis(1)));
            let found =
                sandbox.encode(&format!("set.npy --model gmm --backend {backend} {options}"));
            let near =
                |(found, expected): (&f32, &f32)| (found - expected).abs() <= 1e-5 * expected.abs();
            assert!(
                found.len() == expected.len() && found.iter().zip(expected).all(near),
                "{backend} {options}: {found}"
            );
        }
    }
}

#[test]
fn bytes_are_descriptors_like_any_other_numbers() {
    let sandbox = unit_gaussian();
    let header = "{'descr': '|u1', 'fortran_order': False, 'shape': (1, 1), }";
    sandbox.write(
        "set.npy",
        [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n\x14").as_bytes()].concat(),
    );
    let found = sandbox.encode("set.npy --model gmm --alpha 1 --no-l2");
    assert!(relative_error(&found, &[20.0_f32, 282.1356]) < 1e-6, "{found}");
}

#[test]
fn unusable_sets_and_mixtures_are_named() {
    let sandbox = unit_gaussian();
    let encode = "encode set.npy --model gmm -o out.npy";
    for (set, cause) in [
        (Array2::zeros((0, 1)), "empty"),
        (array![[0.0], [f32::NAN]], "row 1"),
        (array![[f32::INFINITY]], "row 0"),
        (Array2::zeros((4, 2)), "4×2"),
    ] {
        sandbox.write_array("set.npy", &set);
        sandbox.fails(encode, 1, &["set.npy", cause]);
    }
    sandbox.fails(
        "train set.npy --method fisher --gaussians 3 -o model",
        1,
        &["3 Gaussians", "1 distinct"],
    );
    let (wide, tall) = (Array2::ones((2, 3)), Array2::ones((3, 2)));
    for (weights, means, variances, causes) in [
        ([0.5, 0.5], &wide, &wide * 0.0, ["variance of 0", "positive"]),
        ([0.5, 0.7], &wide, wide.clone(), ["weights", "not a distribution"]),
        ([0.5, 0.5], &tall, wide.clone(), ["3×2", "2×3"]),
    ] {
        write_mixture(&sandbox, &weights, means, &variances);
        sandbox.fails(encode, 1, &["gmm: ", causes[0], causes[1]]);
    }
}

#[test]
fn sets_without_labels_give_a_mixture_and_no_classifier() {
    let sandbox = Sandbox::new();
    sandbox.write_array("set.npy", &array![[9999.0], [10001.0]]);
    sandbox.fails(
        "train set.npy --method fisher --gaussians 1 -o model",
        0,
        &["log-likelihood of -1.4189"],
    );
    let Features::Fisher(model) = Model::load(sandbox.join("model")).unwrap().features else {
        panic!()
    };
    assert_eq!(model.gmm.means()[[0, 0]], 10_000.0);
    assert!((model.gmm.variances()[[0, 0]] - 1.0).abs() < 1e-5);
    sandbox.fails("predict set.npy --model model", 1, &["model: ", "no classifier"]);
}

#[test]
fn both_backends_fit_degenerate_data_alike_however_it_is_cut() {
    let sandbox = Sandbox::new();
    let value = |(row, _): (usize, _)| 9999.0 + row.saturating_sub(19) as f32 * 2.0;
    let values = Array2::from_shape_fn((24, 1), value);
    sandbox.write_array("pair.npy", &values.slice(s![19..21, ..]));
    sandbox.write_array("whole.npy", &values);
    sandbox.write_array("cut.npy", &values.to_shape((6, 4, 1)).unwrap());
    for backend in ["cpu", "gpu"] {
        let train = |data| format!("train {data} --method fisher -o model --backend {backend}");
        let fit = |data| {
            sandbox.ok(&train(data));
            let features = Model::load(sandbox.join("model")).unwrap().features;
            let Features::Fisher(model) = features else { panic!("sets train a mixture") };
            model.gmm
        };
        let single = fit("pair.npy --gaussians 1");
        assert_eq!(single.means()[[0, 0]], 10_000.0);
        assert!((single.variances()[[0, 0]] - 1.0).abs() < 1e-5);
        let whole = fit("whole.npy --gaussians 2");
        let floor = 1e-4 * values.mapv(f64::from).var(0.0);
        assert!(
            whole.variances().iter().any(|&found| (f64::from(found) / floor - 1.0).abs() < 1e-3)
        );
        assert_eq!(whole, fit("cut.npy --gaussians 2"));
        sandbox.fails(&train("whole.npy --gaussians 6"), 1, &["6 Gaussians", "5 distinct"]);
    }
}

#[test]
fn labelled_sets_of_unequal_size_are_classified() {
    let sandbox = Sandbox::new();
    for class in 0..3 {
        let gmm = samples::mixture(2, 9, samples::SPARSE, class);
        for (item, split) in ["train", "train", "train", "test"].into_iter().enumerate() {
            let set = samples::set(&gmm, 30 + 20 * item, item as u64);
            sandbox.write_array(&format!("sets/{split}/{class}/{item}.npy"), &set.rows());
        }
    }
    let options = "--method fisher --gaussians 4 --dimensions 5 --convention skimage";
    let summary = &sandbox.json(&format!("eval sets {options}"))[0];
    assert_eq!(summary["accuracy"], serde_json::json!({ "fused": 1.0 }));
    sandbox.ok(&format!("train sets {options} -o model"));
    assert_eq!(sandbox.json("predict sets/test/2/3.npy --model model")[0]["label"], "2");
    assert_eq!(sandbox.encode("sets --model model").dim(), (12, 4 + 2 * 4 * 5));
    assert_eq!(sandbox.encode("sets --model model --convention vlfeat").dim(), (12, 2 * 4 * 5));
}

#[test]
fn batches_of_clouds_are_classified_by_either_method() {
    let (sandbox, surface) = (Sandbox::new(), samples::points(8 * 200, 0));
    for (label, stretch) in
        [("ball", [1.0, 1.0, 1.0]), ("plate", [1.0, 1.0, 0.05]), ("rod", [0.05, 0.05, 1.0])]
    {
        for (split, first) in [("train", 0), ("test", 4)] {
            let point = |(cloud, point, axis): (usize, usize, usize)| {
                (surface[200 * (first + cloud) + point][axis] * stretch[axis]) as f32
            };
            sandbox.write_array(
                &format!("clouds/{split}/{label}.npy"),
                &Array3::from_shape_fn((4, 200, 3), point),
            );
        }
    }
    for (options, len) in [
        ("--method 3dmfv --grid 3 --preset paper", 20 * 27),
        ("--method fisher --grid 3 --blocks weight,mean,variance", 7 * 27),
        ("--method fisher --clouds --gaussians 4", 6 * 4),
    ] {
        let summary = &sandbox.json(&format!("eval clouds {options}"))[0];
        assert_eq!(
            (&summary["accuracy"]["fused"], &summary["test"]),
            (&1.0.into(), &12.into()),
            "{options}"
        );
        sandbox.ok(&format!("train clouds {options} -o model"));
        assert_eq!(sandbox.encode("clouds --model model").dim(), (24, len));
        assert!(
            sandbox
                .json("predict clouds/test/rod.npy --model model")
                .iter()
                .all(|line| line["label"] == "rod")
        );
    }
}

#[test]
fn a_cloud_in_map_coordinates_gives_the_vector_that_it_has_at_the_origin() {
    let sandbox = Sandbox::new();
    let points = samples::points(300, 1);
    for (name, [east, north]) in [("origin.xyz", [0.0, 0.0]), ("utm.xyz", [500_000.0, 4_200_000.0])]
    {
        let line = |[x, y, z]: &[f64; 3]| format!("{} {} {z}\n", x + east, y + north);
        sandbox.write(name, points.iter().map(line).collect::<String>());
    }
    sandbox.ok("train utm.xyz --method fisher --gaussians 3 -o model");
    for options in ["--method 3dmfv", "--method fisher --grid 2", "--model model"] {
        let vectors = sandbox.encode(&format!("origin.xyz utm.xyz {options}"));
        assert!(relative_error(vectors.row(1), vectors.row(0)) < 1e-4, "{options}");
    }
    sandbox.write("two.xyz", "1 2 3\nnan 0 0\n3 4 7\n");
    let facts = &sandbox.json("inspect two.xyz")[0];
    assert_eq!((&facts["points"], &facts["centroid"]), (&2.into(), &[2.0, 3.0, 5.0].into()));
}

#[test]
fn a_model_samples_meshes_as_its_training_did() {
    let sandbox = Sandbox::new();
    sandbox.write("mesh.obj", "v 0 0 0\nv 1 0 0\nv 0 1 2\nf 1 2 3\n");
    sandbox.ok("train mesh.obj --method 3dmfv --grid 2 --mesh-samples 0 -o first");
    sandbox.ok("train mesh.obj --from first -o model");
    let vector = |options| sandbox.encode(&format!("mesh.obj --model model {options}"));
    assert_eq!(vector(""), vector("--mesh-samples 0"));
    assert_ne!(vector(""), vector("--mesh-samples 2048"));
}

#[test]
fn clouds_in_text_that_are_given_as_sets_name_the_option() {
    let sandbox = Sandbox::new();
    sandbox.write("clouds/a.txt", "1 2 3\n4 5 6\n");
    for data in ["clouds", "clouds/a.txt"] {
        sandbox.fails(&format!("train {data} --method fisher -o model"), 1, &["--clouds"]);
    }
}

#[test]
fn a_set_that_overflows_is_named_or_skipped() {
    let sandbox = Sandbox::new();
    write_mixture(&sandbox, &[1.0], &array![[0.0]], &array![[1e-30]]);
    for (name, value) in [("a.npy", 2e-15), ("b.npy", 1e11), ("c.npy", -2e-15)] {
        sandbox.write_array(name, &array![[value]]);
    }
    sandbox.fails("encode a.npy b.npy c.npy --model gmm -o out.npy", 1, &["b.npy", "float32"]);
    let kept = sandbox.encode("a.npy b.npy c.npy --model gmm --skip-bad --alpha 1 --no-l2");
    assert!(relative_error(&kept, &array![[2.0, 2.12132], [-2.0, 2.12132]]) < 1e-5, "{kept}");
}
