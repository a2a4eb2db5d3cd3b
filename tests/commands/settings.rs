use clap::ValueEnum;
use vrgnn::config::{Bytes, Config, Overlay, Preset};

use crate::support::{Sandbox, finish};

#[test]
fn later_sources_win() {
    let sandbox = Sandbox::with_graph();
    let file = "\u{feff}# mine\r\nhidden = 9\r\nlayers = 1\r\nfanout = [4, -1]\r\nhead = true\r\nlr = 1\r\n";
    std::fs::write(sandbox.path("mine.toml"), file).unwrap();
    sandbox.json("train graph --layers 2 --config mine.toml --preset vrgcn-citation --epochs 9 --epochs 1 --lr 0.5 --out run");
    let expected = "--preset vrgcn-citation --hidden 9 --layers 2 --fanout 4,-1 --head --epochs 1 --lr 0.5 \
        --input-dropout 0.5 --metric accuracy --device cpu --precision f32";
    assert_eq!(
        Config::from_toml(&sandbox.text("run/config.toml")).unwrap(),
        Config::from_flags(expected).unwrap()
    );
}

#[test]
fn a_runs_settings_repeat_it() {
    let sandbox = Sandbox::with_graph();
    sandbox.json("train graph --preset spsc --hidden 12 --epochs 3 --debias=false --seed 4 --memory-limit 1GiB --patience 7 --out a");
    sandbox.json("train graph --config a/config.toml --out b");
    assert!(sandbox.bytes("a/model.safetensors") == sandbox.bytes("b/model.safetensors"));
    assert_eq!(sandbox.text("a/config.toml"), sandbox.text("b/config.toml"));
}

#[test]
fn a_preset_leaves_nothing_of_the_model_or_its_training_to_the_defaults() {
    let other = "--model gcn --layers 7 --dense-layers 7 --hidden 7 --norm none --activation elu --head --dropout 0.7 \
        --input-dropout 0.7 --sampler fastgcn --fanout 7 --layer-size 7 --batch-size 7 --estimator sco --preaggregate --beta 0.7 \
        --beta-schedule constant --chunks 7 --debias=false --epochs 7 --lr 7 --weight-decay 7 --class-weights balanced \
        --patience 7 --normalize row --inductive";
    for &preset in Preset::value_variants() {
        let overlay = Overlay { preset: Some(preset), ..Overlay::default() };
        let over_others = overlay.resolve_over(Config::from_flags(other).unwrap(), None).unwrap();
        assert_eq!(over_others, overlay.resolve(None).unwrap(), "{preset:?}");
    }
    assert_eq!(Config::from_flags("--preset spsc --dropout 0.4").unwrap().first_dropout(), 0.4);
    assert_eq!(Config::from_flags("--preset ogb-sage --dropout 0.4").unwrap().first_dropout(), 0.0);
}

#[test]
fn a_mistake_in_a_file_names_its_line_and_the_nearest_right_word() {
    let sandbox = Sandbox::new();
    let cases: [(&str, &[&str]); 8] = [
        ("layers = 2\nhiden = 3", &["line 2", "`hiden`", "`hidden`"]),
        ("batch_size = 3", &["`batch-size`"]),
        ("estimator = 'spcs'", &["`spcs`", "did you mean `spsc`"]),
        ("model = 'gcnn'", &["did you mean `gcn`"]),
        ("preset = 'vrgcn-citaton'", &["did you mean `vrgcn-citation`"]),
        ("\n\ndropout = 1.5", &["line 3", "from 0"]),
        ("[model]\nlayers = 2", &["no sections"]),
        ("model = gcn", &["line 1"]),
    ];
    for (text, words) in cases {
        std::fs::write(sandbox.path("bad.toml"), text).unwrap();
        sandbox.fails("train demo --config bad.toml", 2, &[&["bad.toml"], words].concat());
    }
    sandbox.fails("train demo --config absent.toml", 1, &["absent.toml"]);
}

#[test]
fn wrong_values_are_wrong_usage() {
    let sandbox = Sandbox::new();
    for flag in [
        "--layers 0",
        "--hidden 0",
        "--batch-size 0",
        "--epochs 0",
        "--chunks 0",
        "--layer-size 0",
        "--fanout 0",
        "--fanout 3,,2",
        "--dropout 1",
        "--dropout 0.99999999999",
        "--dropout nan",
        "--beta 0",
        "--beta 1.1",
        "--lr -1",
        "--lr inf",
        "--lr 1e39",
        "--device gpu",
        "--device cuda:x",
        "--memory-limit 8 GiBs",
        "--memory-limit 0",
        "--head=maybe",
        "--sampler ladys",
    ] {
        sandbox.fails(&format!("train demo {flag}"), 2, &["error"]);
    }
    sandbox.fails("train demo --estimater cv", 2, &["--estimator"]);
    sandbox.fails("train", 2, &["DATA"]);
}

#[test]
fn sizes_take_binary_and_decimal_units() {
    for (text, bytes) in
        [("8GiB", 8 << 30), ("1.5 mib", 3 << 19), ("2G", 2 << 30), ("3MB", 3_000_000), ("512", 512)]
    {
        assert_eq!(text.parse(), Ok(Bytes(bytes)));
    }
}

#[test]
fn every_command_has_an_example_a_manual_page_and_completions() {
    let sandbox = Sandbox::new();
    let stdout = |arguments: &str| {
        String::from_utf8(finish(&mut sandbox.command(arguments), 0).stdout).unwrap()
    };
    let (overview, completions) = (stdout("--help"), stdout("completions bash"));
    let listed = overview.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands: Vec<&str> =
        listed.lines().filter_map(|line| line[2..].split(' ').next()).collect();
    assert!(commands.contains(&"predict"), "{commands:?}");
    sandbox.json("man --out pages");
    for command in commands.into_iter().filter(|&command| !["", "help"].contains(&command)) {
        let help = stdout(&format!("{command} --help"));
        assert!(
            help.split("Example")
                .nth(1)
                .is_some_and(|example| example.contains(&format!("vrgnn {command}"))),
            "{command}"
        );
        assert!(
            sandbox.path(&format!("pages/vrgnn-{command}.1")).exists()
                && completions.contains(command),
            "{command}"
        );
    }
    assert!(stdout("--version").contains("back ends: cpu"));
}
