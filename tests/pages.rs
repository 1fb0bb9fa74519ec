//! The pages in a real browser: `cargo test --release pages -- --ignored`.

use image::{GrayImage, ImageBuffer, Luma, Rgb, RgbImage};
use serde_json::{Value, json};

use crate::browser::Browser;
use crate::reports::{HOSTILE, hostile_sets};
use crate::sandbox::{SMALL, Sandbox};

/// Checks that no width scrolls sideways, that pictures show, and that both schemes can be read.
fn check_layout(browser: &mut Browser) {
    for (width, scheme) in [(360, "dark"), (390, "light"), (1280, "dark"), (1366, "light")] {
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
          parseFloat(getComputedStyle(cells[0]).fontSize) >= 12]",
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

/// Checks a script's `expected` value on a phone and on a laptop.
#[track_caller]
fn check_both(browser: &mut Browser, script: &str, expected: Value) {
    for width in [390, 1280] {
        browser.emulate(width, "light");
        assert_eq!(browser.value(script), expected, "{width} px: {script}");
    }
}

/// A script that tells whether each match of `selector` is on the screen with all of its text.
fn are_whole(selector: &str) -> String {
    format!(
        "const found = all('{selector}');
         found.length > 0 && found.every(e => {{
             const text = document.createRange(), box = e.getBoundingClientRect();
             text.selectNodeContents(e);
             return box.left >= 0 && box.right <= innerWidth && text.getBoundingClientRect().right <= box.right + 1;
         }})"
    )
}

#[test]
#[ignore = "needs chromium on PATH"]
fn an_evaluation_with_long_names_can_be_read_on_a_phone() {
    let (sandbox, mut browser) = (Sandbox::new(), Browser::new());
    let label = |class| format!("stainless steel hexagon socket screw, size {class:02}");
    let mut manifest = "color,depth,label,split\n".to_owned();
    for row in 0..72_u32 {
        let name = format!("a_recording_of_2024-05-17_from_the_left_camera_{row:03}");
        let noise = |x: u32, y: u32| (x * x * (row + 3) + y * 31 * row) % 251;
        let color =
            RgbImage::from_fn(48, 24, |x, y| Rgb([noise(x, y) as u8, noise(y, x) as u8, 90]));
        color.save(sandbox.join(format!("{name}.png"))).unwrap();
        let depth = ImageBuffer::from_fn(48, 24, |x, y| Luma([700 + noise(x, y) as u16]));
        depth.save(sandbox.join(format!("{name}_depth.png"))).unwrap();
        let split = if row % 3 == 2 { "test" } else { "train" };
        manifest += &format!("{name}.png,{name}_depth.png,\"{}\",{split}\n", label(row / 3));
    }
    sandbox.write("list.csv", manifest);
    let printed =
        sandbox.json(&format!("eval list.csv --preset tuned {SMALL} --report out")).remove(0);
    browser.open(&sandbox.join("out/report.html"));
    check_layout(&mut browser);
    for selector in ["#results td", "#mistakes figcaption", "#confusion tbody th"] {
        check_both(&mut browser, &are_whole(selector), json!(true));
    }
    let shapes = "[...new Set(all('#mistakes img').map(i => Math.round(10 * i.width / i.height)))]";
    check_both(&mut browser, shapes, json!([20]));
    let digits = "parseFloat(getComputedStyle(all('#confusion td')[0]).fontSize) >= 13";
    check_both(&mut browser, digits, json!(true));
    assert_eq!(browser.texts("#confusion tbody th"), Vec::from_iter((0..24).map(label)));
    assert_eq!(browser.texts("#confusion th[scope=col]")[23], "24");

    assert_eq!(browser.texts(".glossary dt"), browser.texts("#results th[scope=col]"));
    let lines = browser.texts(".glossary div");
    assert!(
        lines.contains(&"sizeFrom the object's size in millimetres alone.".into()),
        "{lines:?}"
    );
    assert!(lines.contains(&"colourFrom the parts of colour together: rgb, gray, tint.".into()));
    let (names, values) = (browser.texts("#settings dt"), browser.texts("#settings dd"));
    let shown = |name: &str| &values[names.iter().position(|own| own == name).unwrap()];
    assert_eq!(shown("modalities"), "rgb, gray, depth, normals");
    let chosen = printed["trials"][0]["chosen"].as_array().unwrap();
    assert!(!chosen.is_empty() && !values.contains(&"default".into()));
    for pair in chosen {
        let (shown, used) = (shown(pair[0].as_str().unwrap()), pair[1].as_f64().unwrap());
        assert!((shown.parse::<f64>().unwrap() - used).abs() <= used / 100.0, "{pair}");
    }
}

#[test]
#[ignore = "needs chromium on PATH"]
fn single_letters_head_their_columns_upright() {
    let (sandbox, mut browser) = (Sandbox::new(), Browser::new());
    for (class, item) in (0..6).map(|index| (index / 2, index % 2)) {
        let label = ["N", "Z", "space"][class];
        sandbox.write(&format!("d/{label}/{item}.xyz"), format!("0 0 0\n1 {class} {item}\n"));
    }
    sandbox.ok("eval d --method 3dmfv --preset paper --grid 2 --folds 2 --report out");
    browser.open(&sandbox.join("out/report.html"));
    let modes = "all('#confusion thead span').map(e => getComputedStyle(e).writingMode)";
    check_both(&mut browser, modes, json!(["horizontal-tb", "horizontal-tb", "vertical-rl"]));
}

#[test]
#[ignore = "needs chromium on PATH"]
fn inspection_shows_metres_holes_and_the_mask() {
    let (sandbox, mut browser) = (Sandbox::rendered(), Browser::new());
    sandbox.ok(&format!("train objects/manifest.csv -o paper --preset paper {SMALL}"));
    let is_object = |x, y| (15..25).contains(&x) && (10..20).contains(&y);
    let depth = |x, y| if is_object(x, y) { 700_u16 } else { 900 };
    RgbImage::from_pixel(40, 30, Rgb([9; 3])).save(sandbox.join("c.png")).unwrap();
    ImageBuffer::from_fn(40, 30, |x, y| Luma([depth(x, y)])).save(sandbox.join("d.png")).unwrap();
    let holed = ImageBuffer::from_fn(40, 30, |x, y| Luma([u16::from(x < 20) * depth(x, y)]));
    holed.save(sandbox.join("holed.png")).unwrap();
    GrayImage::new(40, 30).save(sandbox.join("empty.png")).unwrap();
    let corner = GrayImage::from_fn(40, 30, |x, y| Luma([u8::from(x < 8 && y < 6)]));
    corner.save(sandbox.join("corner.png")).unwrap();
    // The text, where the outline starts, and the pixels that are marked as holes.
    let mut inspect = |options: &str| {
        sandbox.ok(&format!("inspect --color c.png {options} --report out"));
        browser.open(&sandbox.join("out/inspect.html"));
        check_layout(&mut browser);
        check_both(
            &mut browser,
            &are_whole(".scale span, .reading figcaption, .mask"),
            json!(true),
        );
        let marks = browser.value(
            "const [color, depth] = all('.reading figure > img').map(image => {
                 const pen = new OffscreenCanvas(40, 30).getContext('2d');
                 pen.drawImage(image, 0, 0);
                 return [...new Uint32Array(pen.getImageData(0, 0, 40, 30).data.buffer)];
             });
             [color.indexOf(0xff00ffff), depth.filter(pixel => pixel == 0xff8c00e6).length]",
        );
        (browser.texts(".scale span, .depth figcaption, .mask").join("|"), marks)
    };
    let object = 10 * 40 + 15;
    for (options, words, marks) in [
        ("--depth d.png", &["0.700 m|0.900 m", "no mask", "was guessed"][..], [object, 0]),
        ("--depth d.png --depth-scale 10", &["70.000 m|90.000 m"], [object, 0]),
        (
            "--depth d.png --mask empty.png",
            &["empty, so it is ignored", "was guessed"],
            [object, 0],
        ),
        (
            "--depth holed.png --mask corner.png",
            &["40×30", "600 of 1200", "was given", "4.0%"],
            [0, 600],
        ),
        (
            "--depth d.png --mask corner.png --model paper",
            &["was given", "ignored by this model"],
            [0, 0],
        ),
    ] {
        let (text, found) = inspect(options);
        assert!(words.iter().all(|word| text.contains(word)), "{options}: {text}");
        assert_eq!(found, json!(marks), "{options}");
    }
}

#[test]
#[ignore = "needs chromium on PATH"]
fn after_going_back_the_numbers_match_the_box() {
    let (sandbox, mut browser) = (Sandbox::new(), Browser::new());
    sandbox.ok("explain -o page.html");
    sandbox.write("other.html", "<link rel=icon href=data:,>");
    browser.open(&sandbox.join("page.html"));
    let raw = browser.texts("#single .value");
    browser.value("all('input').forEach(box => box.click())");
    let normalised = browser.texts("#single .value");
    assert_ne!(raw, normalised);
    browser.open(&sandbox.join("other.html"));
    browser.back();
    let is_ticked = browser.value("all('input')[0].checked") == true;
    assert_eq!(browser.texts("#single .value"), if is_ticked { normalised } else { raw });
}
