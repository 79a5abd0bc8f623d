BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('v3.2.0.a');
CREATE TABLE studies (
	study_id INTEGER NOT NULL, 
	study_name VARCHAR(512) NOT NULL, 
	PRIMARY KEY (study_id)
);
INSERT INTO "studies" VALUES(1,'kept');
CREATE TABLE study_directions (
	study_direction_id INTEGER NOT NULL, 
	direction VARCHAR(8) NOT NULL, 
	study_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	PRIMARY KEY (study_direction_id), 
	UNIQUE (study_id, objective), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_directions" VALUES(1,'MINIMIZE',1,0);
CREATE TABLE study_system_attributes (
	study_system_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_system_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
CREATE TABLE study_user_attributes (
	study_user_attribute_id INTEGER NOT NULL, 
	study_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (study_user_attribute_id), 
	UNIQUE (study_id, "key"), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "study_user_attributes" VALUES(1,1,'format_version','1');
INSERT INTO "study_user_attributes" VALUES(2,1,'job','{"model.name": "llama3_8b", "hardware.name": "a100", "framework.name": "megatron", "backend.name": "analytical", "devices": "8", "model.kind": "transformer", "model.layers": "4", "model.hidden": "4096", "model.ffn_hidden": "14336", "model.heads": "32", "model.kv_heads": "8", "model.head_dim": "None", "model.vocab": "128256", "model.tied_embeddings": "False", "model.gated_mlp": "True", "model.norm": "rms", "model.qkv_bias": "False", "model.linear_bias": "False", "model.attention_bias": "None", "model.learned_positions": "0", "model.dropout": "False", "model.qk_norm": "False", "model.post_norms": "False", "model.attention_sinks": "False", "model.sliding_window": "None", "model.full_attention_every": "0", "model.full_attention_first": "0", "model.latent_kv_rank": "None", "model.latent_q_rank": "None", "model.latent_rope_dim": "0", "model.v_head_dim": "None", "model.experts": "0", "model.top_k": "1", "model.expert_ffn_hidden": "None", "model.shared_experts": "0", "model.dense_layers": "0", "model.expert_groups": "1", "model.groups_per_token": "None", "model.mtp_layers": "0", "train.global_batch": "16", "train.seq_len": "1024", "train.dtype": "bf16", "hardware.chip": "a100", "hardware.default_framework": "megatron", "hardware.peak_tflops": "312.0", "hardware.fp8_peak_ratio": "None", "hardware.compute_units": "108", "hardware.hbm_gib": "79.25", "hardware.hbm_gb_per_s": "2039.0", "hardware.devices_per_node": "8", "hardware.intra_node_gb_per_s": "300.0", "hardware.intra_node_topology": "switch", "hardware.in_switch_reduction": "False", "hardware.die_to_die_gb_per_s": "None", "hardware.nodes_per_supernode": "1", "hardware.inter_node_gbit_per_device": "200.0", "hardware.oversubscription": "1.0", "hardware.gemm.launch_us": "3.238", "hardware.gemm.efficiency": "0.8054", "hardware.gemm.tile_overhead_k": "167.3", "hardware.gemm.small_tile_penalty": "0.3276", "hardware.gemm.partial_wave_cost": "0.6854", "hardware.gemm.split_k_overhead_k": "1839.0", "hardware.gemm.burst_gain": "0.08638", "hardware.gemm.burst_us": "927.9", "hardware.gemm.fp8_efficiency": "0.814", "hardware.gemm.quantise_passes": "2.238", "hardware.attention.launch_us": "9.42", "hardware.attention.efficiency": "0.708", "hardware.attention.backward_efficiency": "0.878", "hardware.attention.softmax_dims": "48.0", "hardware.attention.block_overhead_keys": "188.0", "hardware.attention.tail_blocks": "0.455", "hardware.attention.kv_passes": "2.14", "hardware.stream.launch_us": "3.238", "hardware.stream.efficiency": "0.7116", "hardware.links.launch_us": "8.28", "hardware.links.hop_us": "0.912", "hardware.links.pipeline_us": "25.59", "hardware.links.gather_efficiency": "0.7943", "hardware.links.all_reduce_efficiency": "0.8396", "hardware.links.in_switch_efficiency": "0.686", "hardware.links.all_to_all_efficiency": "0.7916", "hardware.links.send_efficiency": "0.7895", "hardware.links.pair_penalty": "0.1929", "hardware.links.network_launch_us": "15.77", "hardware.links.network_hop_us": "3.051", "hardware.links.network_pipeline_us": "39.47", "hardware.links.nic_efficiency": "0.9698", "hardware.links.tree_steps": "125.0", "hardware.training.gemm_slowdown": "1.021", "hardware.training.attention_slowdown": "1.148", "hardware.training.legacy_attention_slowdown": "1.0", "hardware.training.pointwise_slowdown": "0.8744", "hardware.training.fp8_slowdown": "1.0", "framework.flash_attention": "True", "framework.legacy_attention": "False", "framework.fused_norm": "True", "framework.split_loss": "True", "framework.compiled": "False", "framework.tp_overlap": "False", "framework.dp_overlap": "True", "framework.gather_overlap": "True", "framework.zero_prefetch": "False", "framework.p2p_overlap": "True", "framework.deepep": "False", "framework.ep_overlap": "False", "framework.selective": "(''attention'', ''norm'', ''expert_activation'', ''latent'')", "framework.gradient_bytes": "4", "framework.optimizer_bytes": "12", "framework.reuse_fp32_param": "False", "framework.zero_scatters": "True", "framework.reduce_bytes": "4", "framework.pass_reduce_bytes": "2", "framework.bucket_params": "40000000", "framework.vocab_multiple": "128", "framework.stages_by_weights": "False", "framework.time.gemm_slowdown": "1.03", "framework.time.attention_slowdown": "1.102", "framework.time.pointwise_slowdown": "0.8926", "framework.time.compiled_pointwise_share": "0.496", "framework.time.unfused_norm_bytes": "52.55", "framework.time.score_bytes": "11.55", "framework.time.logit_bytes": "61.72", "framework.time.shuffle_bytes": "8.627", "framework.time.accumulate_bytes": "6.31", "framework.time.optimizer_bytes": "30.16", "framework.time.host_kernel_us": "110.0", "framework.time.host_collective_us": "60.58", "framework.time.layer_comm_overhead": "0.2014", "framework.time.layer_network_overhead": "0.05584", "framework.time.data_comm_overhead": "0.1224", "framework.time.collective_wait_us": "8.204", "framework.time.network_wait_us": "10.69", "framework.time.overlap_exposed_share": "0.1551", "framework.time.pipelined_exposed_share": "0.3344", "framework.time.stall_us": "0.0", "framework.time.handoff_us": "158.9", "framework.time.step_ms": "18.99", "framework.memory.saved_factor": "0.8659", "framework.memory.unfused_norm_bytes": "5.054", "framework.memory.logit_bytes": "6.03", "framework.memory.weight_buffer_bytes": "3.04", "framework.memory.fragmentation_share": "0.02796", "framework.memory.runtime_gib": "1.565", "framework.launch.splits": "(''RC'',)", "framework.launch.least_cr_degree": "1", "framework.launch.cr_overlap": "True", "framework.launch.cp_needs_flash": "True", "framework.launch.paired_shards": "False", "framework.launch.split_mtp": "True", "framework.launch.overlap_with_etp": "True", "framework.launch.tensor_parallel": "True", "framework.launch.padded_sequence": "False", "framework.launch.cp_algos": "(''ring'', ''ulysses'')", "framework.launch.ulysses_copies_kv": "False", "framework.launch.shared_query_groups": "True", "framework.launch.folded_experts": "True", "framework.launch.expert_parallel": "True", "framework.launch.expert_tensor_parallel": "True", "framework.launch.expert_copies": "False", "framework.launch.schedules": "(''1f1b'', ''interleaved'')", "framework.launch.bare_schedules": "()", "framework.launch.uneven_stages": "True", "framework.launch.tied_pipeline": "True", "framework.launch.whole_rounds": "True", "framework.launch.interleaved_pair": "True", "framework.launch.short_pipeline": "True", "framework.launch.zero": "(0, 1, 2, 3)", "framework.launch.zero_with_pipeline": "(0, 1)", "framework.launch.recompute": "(''none'', ''selective'', ''full'')", "framework.launch.partial_recompute": "(''full'',)", "framework.accuracy.chips": "(''b200'', ''h100'')", "framework.accuracy.dense_error": "0.1024", "framework.accuracy.experts_error": "0.3022", "framework.accuracy.unvalidated_error": "0.2056", "framework.accuracy.ranking_error": "0.04177", "framework.accuracy.memory_error": "0.08671", "backend.system": "None", "backend.network": "None", "backend.congestion": "False", "routing.skew": "1.0", "routing.seed": "0", "routing.loads": "None", "search.headroom_gib": "None", "search": "a sampler of one objective"}');
CREATE TABLE trial_heartbeats (
	trial_heartbeat_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	heartbeat DATETIME NOT NULL, 
	PRIMARY KEY (trial_heartbeat_id), 
	UNIQUE (trial_id), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_heartbeats" VALUES(1,1,'2026-12-25 19:10:49');
INSERT INTO "trial_heartbeats" VALUES(2,2,'2026-12-25 19:10:49');
CREATE TABLE trial_intermediate_values (
	trial_intermediate_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	step INTEGER NOT NULL, 
	intermediate_value FLOAT, 
	intermediate_value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_intermediate_value_id), 
	UNIQUE (trial_id, step), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
CREATE TABLE trial_params (
	param_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	param_name VARCHAR(512), 
	param_value FLOAT, 
	distribution_json TEXT, 
	PRIMARY KEY (param_id), 
	UNIQUE (trial_id, param_name), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_params" VALUES(1,1,'kp1',0.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 0, "high": 3}}');
INSERT INTO "trial_params" VALUES(2,1,'kp2',0.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 0, "high": 3}}');
INSERT INTO "trial_params" VALUES(3,1,'pp',0.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 0, "high": 2}}');
INSERT INTO "trial_params" VALUES(4,2,'kp1',2.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 0, "high": 3}}');
INSERT INTO "trial_params" VALUES(5,2,'kp2',2.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 0, "high": 3}}');
INSERT INTO "trial_params" VALUES(6,2,'pp',1.0,'{"name": "IntDistribution", "attributes": {"log": false, "step": 1, "low": 0, "high": 2}}');
CREATE TABLE trial_system_attributes (
	trial_system_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_system_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_system_attributes" VALUES(1,1,'fixed_params','{"kp1": 0, "kp2": 0, "pp": 0}');
CREATE TABLE trial_user_attributes (
	trial_user_attribute_id INTEGER NOT NULL, 
	trial_id INTEGER, 
	"key" VARCHAR(512), 
	value_json TEXT, 
	PRIMARY KEY (trial_user_attribute_id), 
	UNIQUE (trial_id, "key"), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_user_attributes" VALUES(1,1,'layout','{"split": "RC", "kp1": 1, "kp2": 2, "pp": 1, "vpp": 1, "schedule": "1f1b", "micro_batch": 4, "zero": 2, "sequence_parallel": false, "cp_algo": "ring", "recompute": "none", "recompute_layers": null, "stages": [4], "ep": 1, "etp": 1, "placement": "contiguous", "redundant_experts": 0, "embedding": "sharded", "lookahead": 1, "example_routing": "contiguous"}');
INSERT INTO "trial_user_attributes" VALUES(2,2,'layout','{"split": "RC", "kp1": 4, "kp2": 2, "pp": 1, "vpp": 1, "schedule": "1f1b", "micro_batch": 16, "zero": 2, "sequence_parallel": false, "cp_algo": "ulysses", "recompute": "none", "recompute_layers": null, "stages": [4], "ep": 1, "etp": 1, "placement": "contiguous", "redundant_experts": 0, "embedding": "sharded", "lookahead": 1, "example_routing": "contiguous"}');
CREATE TABLE trial_values (
	trial_value_id INTEGER NOT NULL, 
	trial_id INTEGER NOT NULL, 
	objective INTEGER NOT NULL, 
	value FLOAT, 
	value_type VARCHAR(7) NOT NULL, 
	PRIMARY KEY (trial_value_id), 
	UNIQUE (trial_id, objective), 
	FOREIGN KEY(trial_id) REFERENCES trials (trial_id)
);
INSERT INTO "trial_values" VALUES(1,1,0,-2.0802980923684528669e+00,'FINITE');
INSERT INTO "trial_values" VALUES(2,2,0,-2.06035088786566911167e+00,'FINITE');
CREATE TABLE trials (
	trial_id INTEGER NOT NULL, 
	number INTEGER, 
	study_id INTEGER, 
	state VARCHAR(8) NOT NULL, 
	datetime_start DATETIME, 
	datetime_complete DATETIME, 
	PRIMARY KEY (trial_id), 
	FOREIGN KEY(study_id) REFERENCES studies (study_id)
);
INSERT INTO "trials" VALUES(1,0,1,'COMPLETE','2026-12-25 19:10:49.131728','2026-12-25 19:10:49.382978');
INSERT INTO "trials" VALUES(2,1,1,'COMPLETE','2026-12-25 19:10:49.399714','2026-12-25 19:10:49.683750');
CREATE TABLE version_info (
	version_info_id INTEGER NOT NULL, 
	schema_version INTEGER, 
	library_version VARCHAR(256), 
	PRIMARY KEY (version_info_id), 
	CHECK (version_info_id=1)
);
INSERT INTO "version_info" VALUES(1,12,'5.1.0');
CREATE UNIQUE INDEX ix_studies_study_name ON studies (study_name);
CREATE INDEX ix_trials_study_id ON trials (study_id);
COMMIT;
