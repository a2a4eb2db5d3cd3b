//! The public data sets that can be named, and where their publishers keep them.

pub struct Public {
    pub name: &'static str,
    /// The address of the folder that holds the files.
    pub base: &'static str,
    pub size: &'static str,
    /// Each with its SHA-256, where a copy was at hand to compute one from.
    pub files: &'static [(&'static str, Option<&'static str>)],
}

const PLANETOID: &str = "https://github.com/kimiyoung/planetoid/raw/master/data";
const OGB: &str = "https://snap.stanford.edu/ogb/data/nodeproppred";
const DGL: &str = "https://data.dgl.ai/dataset";
const HETEROPHILOUS: &str = "https://github.com/yandex-research/heterophilous-graphs/raw/main/data";
const GNN_BENCHMARK: &str = "https://github.com/shchur/gnn-benchmark/raw/master/data/npz";

/// In any letter case.
pub fn find(name: &str) -> Option<&'static Public> {
    CATALOG.iter().find(|public| public.name.eq_ignore_ascii_case(name))
}

pub const CATALOG: &[Public] = &[
    Public {
        name: "cora",
        base: PLANETOID,
        size: "0.6 MB",
        files: &[
            (
                "ind.cora.allx",
                Some("9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543"),
            ),
            (
                "ind.cora.ally",
                Some("2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71"),
            ),
            (
                "ind.cora.graph",
                Some("58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d"),
            ),
            (
                "ind.cora.test.index",
                Some("297ce89af2b51a6a194181c7dbe1796c6a1cf9cd9349a88383b1b1e227867875"),
            ),
            (
                "ind.cora.tx",
                Some("b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a"),
            ),
            (
                "ind.cora.ty",
                Some("41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad"),
            ),
            (
                "ind.cora.x",
                Some("23cfa55d91c6f624233f5eb7b6e3f141f1bd2b2ae39608a63cf5d084bb27baab"),
            ),
            (
                "ind.cora.y",
                Some("94465c14eb53e04ca262198dcbb2521ee8af60fb3f3d546cd6ca24a511b0e7d1"),
            ),
        ],
    },
    Public {
        name: "citeseer",
        base: PLANETOID,
        size: "1 MB",
        files: &[
            (
                "ind.citeseer.allx",
                Some("2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668"),
            ),
            (
                "ind.citeseer.ally",
                Some("f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95"),
            ),
            (
                "ind.citeseer.graph",
                Some("d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7"),
            ),
            (
                "ind.citeseer.test.index",
                Some("2af990671580b6b2df5d158d1038f8292e30c9cd821b5453f399659b25b723d4"),
            ),
            (
                "ind.citeseer.tx",
                Some("539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21"),
            ),
            (
                "ind.citeseer.ty",
                Some("55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce"),
            ),
            (
                "ind.citeseer.x",
                Some("d20de19150741e555de0ed037195630fc194114ebc7fd72ced62810148aa22f6"),
            ),
            (
                "ind.citeseer.y",
                Some("8ba87e515d8e3ee3cf52f6d2c5b86aa73f11ecad825a808455209ec26cd54924"),
            ),
        ],
    },
    Public {
        name: "pubmed",
        base: PLANETOID,
        size: "9 MB",
        files: &[
            (
                "ind.pubmed.allx",
                Some("508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e"),
            ),
            (
                "ind.pubmed.ally",
                Some("0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e"),
            ),
            (
                "ind.pubmed.graph",
                Some("5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9"),
            ),
            (
                "ind.pubmed.test.index",
                Some("b101d421688bbaecbd82e8a18f1e282378d6830f3a37666f28ebc47f844341b5"),
            ),
            (
                "ind.pubmed.tx",
                Some("4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d"),
            ),
            (
                "ind.pubmed.ty",
                Some("ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd"),
            ),
            (
                "ind.pubmed.x",
                Some("fbe9cb5c47200d1b7769a26e579be3b7130b556831f9d850e77c4c74f2599b33"),
            ),
            (
                "ind.pubmed.y",
                Some("e6c807633307a07ed659249006536a147c7999c797f11a2560752990181b41b3"),
            ),
        ],
    },
    Public { name: "ogbn-arxiv", base: OGB, size: "about 83 MB", files: &[("arxiv.zip", None)] },
    Public {
        name: "ogbn-products",
        base: OGB,
        size: "about 1.5 GB",
        files: &[("products.zip", None)],
    },
    Public {
        name: "ogbn-proteins",
        base: OGB,
        size: "about 0.2 GB",
        files: &[("proteins.zip", None)],
    },
    Public {
        name: "ogbn-papers100m",
        base: OGB,
        size: "about 60 GB",
        files: &[("papers100M-bin.zip", None)],
    },
    Public { name: "reddit", base: DGL, size: "about 1.4 GB", files: &[("reddit.zip", None)] },
    Public { name: "ppi", base: DGL, size: "about 7 MB", files: &[("ppi.zip", None)] },
    Public { name: "yelp", base: DGL, size: "size unknown", files: &[("yelp.zip", None)] },
    Public { name: "flickr", base: DGL, size: "about 25 MB", files: &[("flickr.zip", None)] },
    Public {
        name: "tolokers",
        base: HETEROPHILOUS,
        size: "1.3 MB",
        files: &[(
            "tolokers.npz",
            Some("dacf3ac94cec53d03cd2adb5255c08b33dee1656c33ca8164a464bd9450a1667"),
        )],
    },
    Public {
        name: "amazon-computers",
        base: GNN_BENCHMARK,
        size: "size unknown",
        files: &[("amazon_electronics_computers.npz", None)],
    },
];
