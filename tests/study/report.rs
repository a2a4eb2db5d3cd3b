//! The pages and the CSV files.

use super::{SMALL, Sandbox, number, read, rows};

/// Checks that the page stands alone and has this many plots.
fn page(sandbox: &Sandbox, folder: &str, plots: usize) -> String {
    let page = read(sandbox, &format!("{folder}/report.html"));
    assert_eq!(page.matches("<svg").count(), plots);
    assert!(page.contains("prefers-color-scheme: dark"));
    let without_namespace = page.replace("http://www.w3.org/2000/svg", "");
    for outside in ["http:", "https:", "<script", "<link", "<img", "url(", "@import", "NaN"] {
        assert!(!without_namespace.contains(outside), "the page holds {outside}");
    }
    page
}

#[test]
fn a_run_has_a_page_with_its_scores() {
    let sandbox = Sandbox::new();
    sandbox.remarks("import demo --out <img>&");
    let lines = sandbox.json(&format!("train <img>& {SMALL} --out run"));
    let page = page(&sandbox, "run", 3);
    assert!(page.contains("Training on &lt;img&gt;&amp;"));
    for key in ["test", "val", "train_loss"] {
        assert!(page.contains(&format!("<dd>{:.4}</dd>", number(lines.last().unwrap(), key))));
    }
}

#[test]
fn a_page_counts_each_edge_once() {
    let sandbox = Sandbox::new();
    std::fs::write(sandbox.path("e.csv"), "source,target\na,b\nb,c\nc,d\n").unwrap();
    std::fs::write(sandbox.path("n.csv"), "id,label,size\na,x,1\nb,y,2\nc,z,3\nd,w,4\n").unwrap();
    for (flag, words) in [("", " 3 undirected edges"), ("--directed", " 3 directed edges")] {
        sandbox.json(&format!("import --edges e.csv --nodes n.csv {flag} --out store --force"));
        sandbox.json(&format!("train store {SMALL} --out run --force"));
        assert!(read(&sandbox, "run/report.html").contains(words));
    }
}

#[test]
fn curves_of_one_point_or_with_no_slope_are_drawn() {
    let sandbox = Sandbox::new();
    for flags in ["--max-steps 1", "--lr 0", "--eval-every 0"] {
        sandbox.json(&format!("compare demo {SMALL} {flags} --variant NS --out out --force"));
        page(&sandbox, "out", 4);
    }
}

#[test]
fn users_text_stays_text() {
    let sandbox = Sandbox::new();
    let variants = "--variant <script>\"&: --variant =1+1,\"é:fanout=3,2";
    for (command, plots) in [("compare --seeds 1", 4), ("variance --samples 2 --dropout 0.5", 2)] {
        sandbox.json(&format!("{command} demo {SMALL} {variants} --out out --force"));
        let page = page(&sandbox, "out", plots);
        // In two tables, and in every plot.
        assert_eq!(page.matches("&lt;script&gt;&quot;&amp;").count(), 2 + plots);
        let table = rows(&sandbox, "out/results.csv");
        assert_eq!(table[0]["variant"], "<script>\"&");
        assert_eq!((&*table[1]["variant"], &*table[1]["settings"]), ("'=1+1,\"é", "fanout=3,2"));
    }
}
