// Recurrent layers, attention and Transformers. Scripting keeps their settings, so these are read from those.
#include <algorithm>

#include "base/error.h"
#include "export/pytorch/layers.h"
#include "export/pytorch/layout.h"
#include "export/pytorch/literals.h"
#include "export/pytorch/names.h"
#include "ir/prim.h"

namespace rl::pytorch {
namespace {

using ConstructorOf = FunctionRef<ExprPtr(const Object&)>;

struct Recurrence {
  int64_t inputs;
  int64_t hidden;
  int64_t layers;
  bool has_bias;
  bool is_batch_first;
  double dropout;
  bool is_bidirectional;
  bool uses_relu;
};

int64_t gates_of(const LayerDraft& draft) {
  return draft.name.starts_with("LSTM") ? 4 : draft.name.starts_with("GRU") ? 3 : 1;
}

// Returns the parameters' names in the order that the operator takes them.
std::vector<std::string> expect_cell(LayerDraft& draft, const std::string& suffix, int64_t inputs,
                                     int64_t hidden, bool has_bias) {
  require(hidden > 0 && hidden <= draft.tensor("weight_hh" + suffix).numel());
  const int64_t rows = gates_of(draft) * hidden;
  const Sizes sizes[] = {{rows, inputs}, {rows, hidden}, {rows}, {rows}};
  std::vector<std::string> names = {"weight_ih" + suffix, "weight_hh" + suffix, "bias_ih" + suffix,
                                    "bias_hh" + suffix};
  names.resize(has_bias ? 4 : 2);
  for (size_t i = 0; i < names.size(); ++i) draft.expect_parameter(names[i], sizes[i]);
  return names;
}

std::vector<std::string> describe(LayerDraft& draft, const Recurrence& rnn) {
  std::vector<std::string> names;
  const int64_t directions = rnn.is_bidirectional ? 2 : 1;
  for (int64_t i = 0; i / directions < rnn.layers; ++i) {
    const std::string suffix = text("_l{}{}", i / directions, i % directions ? "_reverse" : "");
    const int64_t inputs = i < directions ? rnn.inputs : rnn.hidden * directions;
    std::ranges::move(expect_cell(draft, suffix, inputs, rnn.hidden, rnn.has_bias),
                      std::back_inserter(names));
  }
  draft.positional("input_size", rnn.inputs);
  draft.positional("hidden_size", rnn.hidden);
  draft.option("num_layers", rnn.layers, "1");
  if (rnn.uses_relu) draft.option("nonlinearity", "relu", "");
  draft.option("bias", rnn.has_bias, "True");
  draft.option("batch_first", rnn.is_batch_first, "False");
  draft.option("dropout", rnn.dropout, "0.0");
  draft.option("bidirectional", rnn.is_bidirectional, "False");
  return names;
}

void read_recurrence(LayerDraft& draft) {
  const auto number = [&](const char* key) { return draft.setting(key).to_int(); };
  describe(draft, {number("input_size"), number("hidden_size"), number("num_layers"), number("bias") != 0,
                   number("batch_first") != 0, draft.setting("dropout").to_float(),
                   number("bidirectional") != 0, draft.setting("mode").string() == "RNN_RELU"});
}

void read_cell(LayerDraft& draft) {
  const bool has_bias = draft.setting("bias").to_bool();
  expect_cell(draft, "", draft.setting("input_size").to_int(), draft.setting("hidden_size").to_int(),
              has_bias);
  for (const char* key : {"input_size", "hidden_size"}) draft.positional(key, draft.setting(key));
  draft.option("bias", has_bias, "True");
  if (draft.name == "RNNCell") draft.option("nonlinearity", draft.setting("nonlinearity"), "\"tanh\"");
}

// Children are checked by the text of their own constructors.
class Children {
 public:
  Children(LayerDraft& draft, ConstructorOf constructor_of)
      : draft_(draft), constructor_of_(constructor_of) {}

  LayerDraft at(const std::string& key) const { return LayerDraft(draft_.setting(key).object()); }

  Children within(LayerDraft& child) const { return {child, constructor_of_}; }

  ExprPtr take(const std::string& key) const {
    draft_.expect_child(key);
    return constructor_of_(draft_.setting(key).object());
  }

  void expect(const std::string& key, const std::string& constructor) const {
    require(on_one_line(take(key)) == constructor);
  }

  void expect_linear(const std::string& key, int64_t inputs, int64_t outputs, bool has_bias) const {
    expect(key, text("nn.Linear({}, {}{})", inputs, outputs, has_bias ? "" : ", bias=False"));
  }

 private:
  LayerDraft& draft_;
  ConstructorOf constructor_of_;
};

void read_attention(LayerDraft& draft, const Children& children) {
  const int64_t width = draft.setting("embed_dim").to_int();
  const bool has_bias = draft.has_tensor("in_proj_bias");
  children.expect_linear("out_proj", width, width, has_bias);
  if (has_bias) draft.expect_parameter("in_proj_bias", {3 * width});
  draft.positional("embed_dim", width);
  draft.positional("num_heads", draft.setting("num_heads"));
  draft.option("dropout", draft.setting("dropout").to_float(), "0.0");
  draft.option("bias", has_bias, "True");
  draft.option("add_zero_attn", draft.setting("add_zero_attn"), "False");
  if (draft.has_tensor("in_proj_weight")) {
    draft.expect_parameter("in_proj_weight", {3 * width, width});
  } else {
    draft.expect_parameter("q_proj_weight", {width, width});
    for (const std::string key : {"k", "v"}) {
      draft.expect_parameter(key + "_proj_weight", {width, draft.setting(key + "dim").to_int()});
      draft.option(key + "dim", draft.setting(key + "dim"), "None");
    }
  }
  draft.option("batch_first", draft.setting("batch_first"), "False");
}

// The one function that the feed-forward block calls, or else its one operator.
std::string activation_of(const LayerDraft& draft) {
  const ir::Function* block = ir::class_of(draft.module).find_method("_ff_block");
  require(block);
  std::vector<std::string> names;
  for (const ir::Node* node : block->graph().body().nodes) {
    require(node->blocks.empty());
    if (node->kind == ir::prim::CallFunction) names.push_back(ir::strip_mangling(name_of(*node)));
    if (node->schema) names.push_back(to_string(node->kind));
    const bool is_approximate = node->kind.unqualified() == "gelu" && !holds(node->inputs[1], "none");
    require(!is_approximate);
  }
  require(names.size() == 1 && is_among(names[0], "__torch__.torch.nn.functional.relu aten::gelu"));
  return names[0].substr(names[0].size() - 4);
}

void read_transformer_layer(LayerDraft& draft, const Children& children) {
  const bool is_decoder = draft.name == "TransformerDecoderLayer";
  const LayerDraft attention = children.at("self_attn");
  const int64_t width = attention.setting("embed_dim").to_int();
  const int64_t inner = children.at("linear1").setting("out_features").to_int();
  const bool has_bias = attention.has_tensor("in_proj_bias");
  const Value dropout = attention.setting("dropout").to_float();
  require(attention.has_tensor("in_proj_weight") && !attention.setting("add_zero_attn").to_bool());
  const std::string self_attention = on_one_line(children.take("self_attn"));
  if (is_decoder) children.expect("multihead_attn", self_attention);
  children.expect_linear("linear1", width, inner, has_bias);
  children.expect_linear("linear2", inner, width, has_bias);
  const std::string norm = on_one_line(children.take("norm1"));
  const LayerDraft first_norm = children.at("norm1");
  require(norm.starts_with(text("nn.LayerNorm({}", width)) && first_norm.tensor("weight").numel() == width &&
          first_norm.has_tensor("bias") == has_bias);
  for (int i = 0; i <= (is_decoder ? 3 : 2); ++i) {
    children.expect(i ? text("dropout{}", i) : "dropout",
                    text("nn.Dropout({})", on_one_line(literal_of(dropout))));
    if (i) children.expect(text("norm{}", i), norm);
  }
  draft.positional("d_model", width);
  draft.positional("nhead", attention.setting("num_heads"));
  draft.option("dim_feedforward", inner, "2048");
  draft.option("dropout", dropout, "0.1");
  draft.option("activation", activation_of(draft), "\"relu\"");
  draft.option("layer_norm_eps", first_norm.setting("eps"), "1e-05");
  draft.option("batch_first", attention.setting("batch_first"), "False");
  draft.option("norm_first", draft.setting("norm_first"), "False");
  draft.option("bias", has_bias, "True");
}

void read_transformer_stack(LayerDraft& draft, const Children& children) {
  LayerDraft list = children.at("layers");
  draft.expect_child("layers");
  const Children layers = children.within(list);
  const ExprPtr first = layers.take("0");
  require(first->parts[0]->text == text("nn.{}Layer", draft.name));
  int64_t count = 1;
  for (; list.has_setting(std::to_string(count)); ++count)
    layers.expect(std::to_string(count), on_one_line(first));
  list.finish();
  draft.arguments.push_back(first);
  draft.positional("num_layers", count);
  if (draft.has_setting("norm") && !draft.setting("norm").is_none())
    draft.arguments.push_back(keyword("norm", children.take("norm")));
  if (draft.name == "TransformerDecoder") return;
  draft.option("enable_nested_tensor", draft.setting("use_nested_tensor"), "True");
  draft.option("mask_check", draft.setting("mask_check"), "True");
}

void read_transformer(LayerDraft& draft, const Children& children) {
  draft.positional("d_model", draft.setting("d_model"));
  draft.positional("nhead", draft.setting("nhead"));
  for (const std::string key : {"encoder", "decoder"})
    draft.arguments.push_back(keyword("custom_" + key, children.take(key)));
  draft.option("batch_first", draft.setting("batch_first"), "False");
}

void read_upsample(LayerDraft& draft) {
  for (const char* key : {"size", "scale_factor", "align_corners", "recompute_scale_factor"}) {
    draft.option(key, draft.setting(key), "None");
  }
  draft.option("mode", draft.setting("mode"), "\"nearest\"");
}

void read_instance_norm(LayerDraft& draft) {
  const int64_t channels = draft.setting("num_features").to_int();
  if (draft.setting("affine").to_bool()) {
    for (const char* key : {"weight", "bias"}) draft.expect_parameter(key, {channels});
  }
  if (draft.setting("track_running_stats").to_bool()) {
    for (const char* key : {"running_mean", "running_var"}) draft.expect_buffer(key, {channels});
    draft.expect_buffer("num_batches_tracked", {});
  }
  draft.positional("num_features", channels);
  draft.option("eps", draft.setting("eps"), "1e-05");
  draft.option("momentum", draft.setting("momentum"), "0.1");
  for (const char* key : {"affine", "track_running_stats"}) draft.option(key, draft.setting(key), "False");
}

bool is_made_of(const Term& term, size_t step) {
  if (!term.is(Term::Kind::Sequence)) return term.is_none() || term.is_result(step, term.index);
  return std::ranges::all_of(term.items, [&](const Term& item) { return is_made_of(item, step); });
}

bool is_zeros(const Step& step) { return step.node->kind.unqualified() == "zeros"; }

}  // namespace

bool read_large_layer(LayerDraft& draft, ConstructorOf constructor_of) {
  const Children children(draft, constructor_of);
  const auto is = [&](std::string_view names, const char* sign) {
    return is_among(draft.name, names) && draft.has_setting(sign);
  };
  if (is("LSTM GRU RNN", "mode")) {
    read_recurrence(draft);
  } else if (is("LSTMCell GRUCell RNNCell", "hidden_size")) {
    read_cell(draft);
  } else if (is("Upsample", "recompute_scale_factor")) {
    read_upsample(draft);
  } else if (is("InstanceNorm1d InstanceNorm2d InstanceNorm3d", "num_features")) {
    read_instance_norm(draft);
  } else if (is("MultiheadAttention", "embed_dim")) {
    read_attention(draft, children);
  } else if (is("TransformerEncoderLayer TransformerDecoderLayer", "norm_first")) {
    read_transformer_layer(draft, children);
  } else if (is("TransformerEncoder TransformerDecoder", "num_layers")) {
    read_transformer_stack(draft, children);
  } else if (is("Transformer", "d_model")) {
    read_transformer(draft, children);
  } else {
    return false;
  }
  return true;
}

RecurrentCall read_traced_recurrence(LayerDraft& draft, const Summary& summary) {
  require(!summary.steps.empty() && std::all_of(summary.steps.begin(), summary.steps.end() - 1, is_zeros));
  const bool is_lstm = draft.name == "LSTM";
  const std::string_view op = summary.steps.back().node->kind.unqualified();
  const std::vector<Term>& given = summary.steps.back().arguments;
  require(is_among(op, is_lstm ? "lstm" : draft.name == "GRU" ? "gru" : "rnn_tanh rnn_relu"));
  require(given[0].is(Term::Kind::Input) && !given[6].value.to_bool() &&
          is_made_of(summary.result, summary.steps.size() - 1));
  RecurrentCall call{{given[0].index}, summary.result};
  const std::vector<Term> starts = is_lstm ? given[1].items : std::vector{given[1]};
  require(starts.size() == (is_lstm ? 2 : 1));
  for (const Term& start : starts) {
    require(start.is(summary.steps.size() > 1 ? Term::Kind::Result : Term::Kind::Input));
    if (start.is(Term::Kind::Input)) call.inputs.push_back(start.index);
  }
  require(draft.tensor("weight_ih_l0").rank() == 2 && draft.tensor("weight_hh_l0").rank() == 2);
  const std::vector<std::string> names =
      describe(draft, {draft.tensor("weight_ih_l0").size(1), draft.tensor("weight_hh_l0").size(1),
                       given[4].value.to_int(), given[3].value.to_bool(), given[8].value.to_bool(),
                       given[5].value.to_float(), given[7].value.to_bool(), op == "rnn_relu"});
  require(std::ranges::equal(names, given[2].items, [](const std::string& name, const Term& term) {
    return term.is(Term::Kind::Field) && term.value.string() == name;
  }));
  return call;
}

}  // namespace rl::pytorch
