//! A profile runs each operation alone, so it shows what fusing them must not change.

use crate::support::Sandbox;

#[test]
fn aggregation_fused_with_its_product_gives_the_bits_of_the_two_apart() {
    let sandbox = Sandbox::new();
    // Its hidden rows outgrow the caches, so the tiles ask for them.
    sandbox.json("generate arxiv --scale 0.05 --out graph");
    for flags in [
        "--model sage --hidden 520 --activation elu --dropout 0",
        "--model gcn --hidden 520 --precision bf16 --residual",
        "--model sage --hidden 264 --dropout 0.7 --sampler ladies",
        "--model gcn --hidden 41 --batch-size 47",
    ] {
        let model = |way: &str| {
            sandbox.json(&format!(
                "train graph --layers 3 --fanout 4 --max-steps 2 --eval-every 0 --eval-fanout 1 \
                 {flags} {way} --out run --force"
            ));
            sandbox.bytes("run/model.safetensors")
        };
        let apart = model("--profile");
        for threads in ["--threads 1", "--threads 3"] {
            assert!(model(threads) == apart, "{flags} {threads}");
        }
    }
}
