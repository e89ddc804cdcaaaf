"""sentence-transformers with FAISS, answering one request for each line of input.

It needs torch and an older tokenizers, so it runs in an environment of its own:

    python -m venv .tools/torch && .tools/torch/bin/pip install sentence-transformers faiss-cpu
"""

import json
import sys

import faiss
import numpy as np
from sentence_transformers import SentenceTransformer

model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
index = faiss.IndexFlatIP(384)
index.add(np.random.default_rng(0).normal(size=(int(sys.argv[1]), 384)).astype(np.float32))
for line in sys.stdin:
    _, rows = index.search(model.encode([json.loads(line)], normalize_embeddings=True), 10)
    print(rows.tolist(), flush=True)
