//! The map, in a real browser.

mod common;

use common::{BEGIN, GATEWAY, VERSION_1, escaped, in_browser, map, random_heap, snapshot};
use serde_json::json;

#[test]
fn the_page_colours_filters_and_explains() {
    let page = map("html", &["--snapshot", "2"], VERSION_1);
    let seen = in_browser(
        &page,
        r##"
        const [net, free] = [{ region: 0, offset: 0xc0 }, { region: 0, offset: 0x430 }];
        const total = () => byId("total").textContent;
        const seen = { colours: [colourAt(net), colourAt(free), colourAt({ region: 1, offset: 0xb0 })] };
        seen.hover = hover({ region: 0, offset: 0x820 });
        click("#colourings button", 1);
        seen.topSite = texts("#legend .name")[0];
        click("#colourings button", 2);
        seen.ages = [texts("#legend .name")[0], colourAt(net)];
        seen.totals = [total()];
        type("name", "NET.rs"); seen.totals.push(total());
        type("epoch-from", "2"); seen.totals.push(total());
        type("time-to", "2000"); seen.totals.push(total());
        seen.dimmed = colourAt(net);
        return seen;"##,
    );
    assert_eq!(
        seen,
        json!({
            "colours": ["#4c9be8", "#1c2433", "#5c5148"],
            "hover": [
                "0x40010824", "live, movable, purgeable", "11 (64 with overhead)", "tag 2",
                "0x400012a4 < 0x40001f30 < 0x40002000 < 0x40002100", "4", "9,000", "32",
                "11 B splits a free run of 3.5 KiB",
            ],
            "topSite": "src/net.rs:42:17",
            "ages": ["0 to 1,248 ticks old", "#7449ab"],
            "totals": ["435 B in 7 blocks", "192 B in 3 blocks", "128 B in 2 blocks", "64 B in 1 block"],
            "dimmed": "#364156",
        })
    );
}

#[test]
fn the_page_zooms_and_moves() {
    let seen = in_browser(
        &map("html", &[], GATEWAY),
        r##"
        const { at, name } = data.islands[0];
        const zoomed = () => [map.fitBytes / map.rowBytes, hover({ ...at, offset: at.offset + 40 })?.includes(name)];
        const seen = [zoomed()];
        turnWheel(at, -100); seen.push(zoomed());
        click("#fit"); seen.push(zoomed());
        click("#islands button"); seen.push(zoomed());
        const top = map.top;
        canvas.dispatchEvent(new PointerEvent("pointermove", { buttons: 1, movementY: 2 * map.pitch }));
        return [...seen, Math.round(top - map.top)];"##,
    );
    assert_eq!(seen, json!([[1, true], [2, true], [1, true], [4, true], 2]));
}

#[test]
fn names_stay_text_and_a_cut_snapshot_says_so() {
    let name = "</script><img src=x><!--&amp;]]>{data}";
    let text = escaped(name);
    let whole = snapshot([
        format!("begin,1,40,0,,0,{text},request"),
        format!("tag,0,{text}%00%ef%bf%bf"),
        "f,ffff800000000000,100".into(),
        format!("l,ffff800000000100,100,1,8,0,,0,0,0,{text}:1:1"),
        "f,ffff800000000200,100".into(),
    ]);
    let log = &whole[..whole.len() - 4];
    let svg = json!(map("svg", &[], log))
        .to_string()
        .replace('<', "\\u003c");
    let seen = in_browser(
        &map("html", &[], log),
        &format!(
            r##"
            const svg = new DOMParser().parseFromString({svg}, "image/svg+xml");
            const details = hover({{ region: 0, offset: 0x190 }});
            return {{
                foreign: document.images.length + svg.querySelectorAll("img, script, parsererror").length,
                page: [texts("h1")[0], texts("#alerts p")[0], details[0], details[3]],
                svg: [...svg.querySelectorAll("text")].map((text) => text.textContent).filter((_, i) => i === 0 || i === 2),
            }};"##
        ),
    );
    let title = format!("Snapshot 1 \"{name}\", epoch 0");
    let alert = "INCOMPLETE snapshot 1: it is cut short after log line 5.";
    let tag = format!("{name}\\u{{0}}\\u{{ffff}}");
    assert_eq!(
        seen,
        json!({ "foreign": 0, "page": [title, alert, "0xffff800000000101", tag], "svg": [title, alert] })
    );
}

#[test]
fn a_fault_names_its_owner_in_both_pictures() {
    for extension in ["html", "svg"] {
        assert!(map(extension, &[], VERSION_1).contains("Owner: 64 bytes"));
    }
}

#[test]
fn an_empty_heap_has_a_page() {
    let seen = in_browser(
        &map("html", &[], &snapshot([BEGIN])),
        r##"click("#zoom-in"); return texts("#total");"##,
    );
    assert_eq!(seen, json!(["0 B in 0 blocks"]));
}

#[test]
fn the_svg_draws_blocks_to_scale_and_stays_small() {
    let log = snapshot([
        BEGIN,
        "region,0,8000",
        "f,0,100",
        "l,100,80,0,8,0",
        "f,180,7e80",
    ]);
    assert!(
        map("svg", &[], &log)
            .contains(r##"<rect x="408" y="82" width="128" height="14" fill="#4c9be8"/>"##)
    );
    assert!(
        map("svg", &["--ignore-tag", "0"], &log)
            .contains(r##"width="128" height="14" fill="#364156"/>"##)
    );
    assert!(map("svg", &[], &random_heap(100_000)).len() < 2 << 20);
}
