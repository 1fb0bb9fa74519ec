//! The pages in a real browser: `cargo test --release pages -- --ignored`.

use serde_json::{Value, json};

use crate::browser::Browser;
use crate::reports::{HOSTILE, hostile_sets};
use crate::sandbox::{SMALL, Sandbox};

/// Checks that no width scrolls sideways, that pictures show, and that both schemes can be read.
fn check_layout(browser: &mut Browser) {
    for (width, scheme) in [(360, "dark"), (1366, "light")] {
        browser.emulate(width, scheme);
        let found = browser.value(
            "const root = document.documentElement, body = getComputedStyle(document.body);
             const red = color => parseInt(color.slice(4));
             ({ overflow: root.scrollWidth - root.clientWidth,
                broken: all('img').filter(i => !(i.naturalWidth && i.width && i.height && i.alt)).length,
                contrast: Math.trunc((red(body.backgroundColor) - red(body.color)) / 180) })",
        );
        let contrast = if scheme == "dark" { -1 } else { 1 };
        assert_eq!(found, json!({ "overflow": 0, "broken": 0, "contrast": contrast }), "{width}");
    }
}

#[test]
#[ignore = "needs chromium on PATH"]
fn a_report_of_51_classes_is_whole_and_legible() {
    let (sandbox, mut browser) = (Sandbox::new(), Browser::new());
    sandbox.ok("demo --render objects --categories 51 --instances 153 --frames 153");
    let line = format!("eval objects/manifest.csv {SMALL} --ablation gamma,pyramid --report out");
    let printed = sandbox.json(&line).remove(0);
    browser.open(&sandbox.join("out/report.html"));
    check_layout(&mut browser);

    let fused = format!("{:.1}", 100.0 * printed["accuracy"]["fused"].as_f64().unwrap());
    assert_eq!(browser.texts("#results .result td:last-child"), [fused]);
    let parts = [("#confusion td", 51 * 51), ("#classes li", 51), ("#filters img", 4)];
    for (selector, count) in parts.into_iter().chain([("#ablations circle", 3 * (11 + 2))]) {
        assert_eq!(browser.texts(selector).len(), count, "{selector}");
    }
    assert!(browser.texts("#time .name").contains(&"classifier".into()));
    assert!(browser.texts("#settings div").contains(&"gaussians5".into()));
    let sides = "all('#mistakes article > div').map(side => !!side.querySelector('img'))";
    assert_eq!(browser.value(sides), json!(vec![true; 24]));
    let matrix = browser.value(
        "const box = all('#confusion .scroll')[0], cells = all('#confusion td');
         const widths = cells.map(cell => cell.offsetWidth);
         [box.scrollWidth <= box.clientWidth, Math.max(...widths) - Math.min(...widths) <= 1,
          parseFloat(getComputedStyle(cells[0]).fontSize) >= 10]",
    );
    assert_eq!(matrix, json!([true, true, true]), "it fits, in even cells, in readable type");
}

#[test]
#[ignore = "needs chromium on PATH"]
fn labels_and_names_stay_text() {
    let (sandbox, mut browser) = (hostile_sets(), Browser::new());
    sandbox.ok("eval sets.csv --method fisher --gaussians 2 --report out");
    browser.open(&sandbox.join("out/report.html"));
    check_layout(&mut browser);
    assert_eq!(browser.texts("#confusion tbody th"), HOSTILE);
    assert!(browser.texts("#mistakes figcaption").iter().all(|name| name.starts_with("=<i>")));
    assert_eq!(browser.texts("#mistakes b"), [HOSTILE[0], HOSTILE[1]]);
    assert!(browser.texts("script, i, [onerror]").is_empty());

    sandbox.ok("train sets.csv --method fisher --gaussians 2 -o model");
    sandbox.ok("inspect sets.csv --model model --report out");
    browser.open(&sandbox.join("out/inspect.html"));
    check_layout(&mut browser);
    assert_eq!(browser.texts("section .note")[0], format!("Label: {}", HOSTILE[0]));
    assert!(browser.texts("script, i, [onerror]").is_empty());
}

#[test]
#[ignore = "needs chromium on PATH"]
fn inspection_shows_a_frame_and_a_cloud() {
    let (sandbox, mut browser) = (Sandbox::trained(), Browser::new());
    let [color, depth] = ["crop", "depthcrop"].map(|role| Sandbox::image(0, role));
    sandbox.ok(&format!("inspect --color {color} --depth {depth} --model model --report frame"));
    browser.open(&sandbox.join("frame/inspect.html"));
    check_layout(&mut browser);
    assert_eq!(browser.texts("h3"), ["rgb", "gray", "depth", "normals"]);
    let captions = browser.texts("figcaption");
    for start in ["input", "pyramid cells", "likeliest Gaussian", "response 5"] {
        assert_eq!(captions.iter().filter(|caption| caption.starts_with(start)).count(), 4);
    }

    sandbox.write("cloud.xyz", "0 0 0\n1 0 0\n0 2 0\n0 0 3\n");
    sandbox.ok("inspect cloud.xyz --method 3dmfv --grid 3 --report cloud");
    browser.open(&sandbox.join("cloud/inspect.html"));
    check_layout(&mut browser);
    let image = "const blocks = all('.vector img'), right = all('.cloud')[0].getBoundingClientRect().right;
        [blocks.reduce((rows, block) => rows + block.naturalHeight, 0),
         blocks.every(block => block.naturalWidth == 27 && block.getBoundingClientRect().left > right)]";
    assert_eq!(browser.value(image), json!([20, true]));
}

#[test]
#[ignore = "needs chromium on PATH"]
fn the_vector_follows_the_mouse_a_finger_and_the_keys() {
    let (sandbox, mut browser) = (Sandbox::new(), Browser::new());
    sandbox.ok("explain -o page.html");
    browser.open(&sandbox.join("page.html"));
    check_layout(&mut browser);
    let on_screen = |browser: &mut Browser, x: f64, y: f64| -> Value {
        browser.value(&format!(
            "const at = new DOMPoint({x}, {y}).matrixTransform(all('.point')[0].getScreenCTM());
             ({{ x: at.x, y: at.y }})"
        ))
    };
    // Under one standard Gaussian the terms are 0, z and (z² − 1)/√2.
    let expect = |browser: &mut Browser, x: f64, y: f64| {
        let terms = [0.0, x, y, (x * x - 1.0) / 2_f64.sqrt(), (y * y - 1.0) / 2_f64.sqrt()];
        assert_eq!(browser.texts("#single .value"), terms.map(|term| format!("{term:.3}")));
    };
    let mouse = |browser: &mut Browser, kind: &str, button: &str, x, y| {
        let at = on_screen(browser, x, y);
        let event = json!({ "type": kind, "x": at["x"], "y": at["y"], "button": button });
        browser.call("Input.dispatchMouseEvent", event);
    };
    mouse(&mut browser, "mousePressed", "left", 1.5, 0.5);
    mouse(&mut browser, "mouseMoved", "left", 5.0, -1.2);
    expect(&mut browser, 3.0, -1.2);
    mouse(&mut browser, "mouseReleased", "left", 5.0, -1.2);
    mouse(&mut browser, "mouseMoved", "none", 0.0, 0.0);
    expect(&mut browser, 3.0, -1.2);

    for key in ["ArrowLeft", "ArrowUp", "ArrowUp"] {
        browser.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key }));
    }
    expect(&mut browser, 2.9, -1.0);

    let touches = [("touchStart", 2.9, -1.0), ("touchMove", -2.0, 1.0)];
    for (kind, x, y) in touches {
        let event = json!({ "type": kind, "touchPoints": [on_screen(&mut browser, x, y)] });
        browser.call("Input.dispatchTouchEvent", event);
    }
    browser.call("Input.dispatchTouchEvent", json!({ "type": "touchEnd", "touchPoints": [] }));
    expect(&mut browser, -2.0, 1.0);

    browser.value("all('input').forEach(box => box.click())");
    assert_eq!(browser.texts("#single .value"), ["0.000", "-0.625", "0.442", "0.644", "0.000"]);
    // The point starts nearest to the second Gaussian.
    let weights = browser.texts("#mixture li:first-child .value");
    assert_eq!(Vec::from_iter(weights.iter().map(|w| w.starts_with('-'))), [true, false, true]);
}
