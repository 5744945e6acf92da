// The layers that are one operator. Their arguments come from that operator's, so scripted and traced modules
// are read alike, and only if their code does nothing else.
#include <algorithm>

#include "export/pytorch/layers.h"
#include "export/pytorch/names.h"

namespace rl::pytorch {
namespace {

// Reads an operator's arguments. Those that are not asked for must have their defaults.
class Reader {
 public:
  Reader(LayerDraft& draft, const Step& step) : draft(draft), step_(step), is_read_(step.arguments.size()) {
    name = step.node->kind.unqualified();
    is_in_place = name.ends_with('_');
    if (is_in_place) name.pop_back();
  }

  bool has(std::string_view key) const { return position(key) < is_read_.size(); }

  const Term& take(std::string_view key) {
    require(has(key));
    is_read_[position(key)] = true;
    return step_.arguments[position(key)];
  }

  const Value& constant(std::string_view key) {
    require(take(key).is(Term::Kind::Constant));
    return take(key).value;
  }

  void pass_on(const char* key, const char* usual) { draft.option(key, constant(key), usual); }

  // Whether the argument is the module's tensor of the same name. Otherwise it must be None.
  bool has_own(const std::string& key) {
    const Term& term = take(key);
    require(term.is_none() || (term.is(Term::Kind::Field) && term.value.string() == key));
    return !term.is_none();
  }

  bool optional_parameter(const std::string& key, const Sizes& sizes) {
    if (has_own(key)) draft.expect_parameter(key, sizes);
    return has_own(key);
  }

  Sizes weight_sizes(int64_t rank) {
    require(has_own("weight") && draft.tensor("weight").rank() == rank);
    draft.expect_parameter("weight", draft.tensor("weight").sizes());
    return draft.tensor("weight").sizes();
  }

  // 2 for Conv2d.
  int64_t dimensions() const { return draft.name[draft.name.size() - 2] - '0'; }

  void finish() {
    require(take(has("indices") ? "indices" : step_.node->schema->parameters[0].name).is(Term::Kind::Input));
    for (size_t i = 0; i < is_read_.size(); ++i) {
      const ir::Parameter& parameter = step_.node->schema->parameters[i];
      const Term& term = step_.arguments[i];
      if (is_read_[i] ||
          is_among(parameter.name, "allow_tf32 benchmark cudnn_enable cudnn_enabled deterministic"))
        continue;
      require(term.is(Term::Kind::Constant) && parameter.default_value &&
              identical(term.value, *parameter.default_value));
    }
  }

  LayerDraft& draft;
  std::string name;
  bool is_in_place;

 private:
  size_t position(std::string_view key) const {
    const std::vector<ir::Parameter>& parameters = step_.node->schema->parameters;
    return std::ranges::find(parameters, key, &ir::Parameter::name) - parameters.begin();
  }

  const Step& step_;
  std::vector<bool> is_read_;
};

void read_convolution(Reader& in) {
  const bool is_transposed = in.draft.name.starts_with("ConvTranspose");
  const Sizes sizes = in.weight_sizes(in.dimensions() + 2);
  const int64_t groups = in.constant("groups").to_int();
  require(groups > 0 && sizes[0] % groups == 0);
  if (in.has("transposed")) require(in.constant("transposed").to_bool() == is_transposed);
  const int64_t outputs = is_transposed ? sizes[1] * groups : sizes[0];
  in.draft.positional("in_channels", is_transposed ? sizes[0] : sizes[1] * groups);
  in.draft.positional("out_channels", outputs);
  in.draft.positional("kernel_size", Sizes(sizes.begin() + 2, sizes.end()));
  in.pass_on("stride", "1");
  in.pass_on("padding", "0");
  if (in.has("output_padding"))
    is_transposed ? in.pass_on("output_padding", "0") : void(in.take("output_padding"));
  in.pass_on("dilation", "1");
  in.pass_on("groups", "1");
  in.draft.option("bias", in.optional_parameter("bias", {outputs}), "True");
}

void read_linear(Reader& in) {
  const Sizes sizes = in.weight_sizes(2);
  in.draft.name = "Linear";
  in.draft.positional("in_features", sizes[1]);
  in.draft.positional("out_features", sizes[0]);
  in.draft.option("bias", in.optional_parameter("bias", {sizes[0]}), "True");
}

void read_embedding(Reader& in) {
  const Sizes sizes = in.weight_sizes(2);
  const int64_t padding = in.constant("padding_idx").to_int();
  require(padding >= -1 && padding < sizes[0]);
  in.draft.positional("num_embeddings", sizes[0]);
  in.draft.positional("embedding_dim", sizes[1]);
  in.draft.option("padding_idx", padding < 0 ? Value() : Value(padding), "None");
  in.pass_on("scale_grad_by_freq", "False");
  in.pass_on("sparse", "False");
}

bool read_affine(Reader& in, const Sizes& sizes) {
  const bool is_affine = in.optional_parameter("weight", sizes);
  require(in.optional_parameter("bias", sizes) == is_affine);
  return is_affine;
}

int64_t channels_of(const LayerDraft& draft, const char* setting) {
  if (draft.has_setting(setting)) return draft.setting(setting).to_int();
  return draft.tensor(draft.has_tensor("weight") ? "weight" : "running_mean").numel();
}

void read_running_norm(Reader& in) {
  const bool is_batch = in.name == "batch_norm";
  const int64_t channels = channels_of(in.draft, "num_features");
  const bool tracks = in.has_own("running_mean");
  require(in.has_own("running_var") == tracks &&
          in.constant(is_batch ? "training" : "use_input_stats").to_bool() != tracks);
  if (tracks) {
    in.draft.expect_buffer("running_mean", {channels});
    in.draft.expect_buffer("running_var", {channels});
    in.draft.expect_buffer("num_batches_tracked", {});
  }
  in.draft.positional("num_features", channels);
  in.pass_on("eps", "1e-05");
  const Value& momentum = in.constant("momentum");
  in.draft.option("momentum", in.draft.has_setting("momentum") ? in.draft.setting("momentum") : momentum,
                  "0.1");
  in.draft.option("affine", read_affine(in, {channels}), is_batch ? "True" : "False");
  in.draft.option("track_running_stats", tracks, is_batch ? "True" : "False");
}

void read_group_norm(Reader& in) {
  const int64_t channels = channels_of(in.draft, "num_channels");
  in.draft.positional("num_groups", in.constant("num_groups"));
  in.draft.positional("num_channels", channels);
  in.pass_on("eps", "1e-05");
  in.draft.option("affine", read_affine(in, {channels}), "True");
}

void read_layer_norm(Reader& in) {
  Sizes sizes;
  for (const Value& size : in.constant("normalized_shape").items()) sizes.push_back(size.to_int());
  in.draft.positional("normalized_shape", sizes);
  in.pass_on("eps", in.has("bias") ? "1e-05" : "None");
  const bool is_affine = in.optional_parameter("weight", sizes);
  in.draft.option("elementwise_affine", is_affine, "True");
  if (!in.has("bias")) return;
  const bool has_bias = in.optional_parameter("bias", sizes);
  require(is_affine || !has_bias);
  in.draft.option("bias", has_bias || !is_affine, "True");
}

void read_pool(Reader& in) {
  const Value& kernel = in.constant("kernel_size");
  const Value& stride = in.constant("stride");
  in.draft.positional("kernel_size", kernel);
  in.draft.option("stride", stride.items().empty() || identical(stride, kernel) ? Value() : stride, "None");
  in.pass_on("padding", "0");
  if (in.has("dilation")) in.pass_on("dilation", "1");
  in.pass_on("ceil_mode", "False");
  if (in.has("count_include_pad")) in.pass_on("count_include_pad", "True");
  if (in.has("divisor_override")) in.pass_on("divisor_override", "None");
}

void read_dropout(Reader& in) {
  require(!in.constant("train").to_bool());
  in.draft.positional("p", in.constant("p"));
}

void read_padding(Reader& in) {
  const std::string& layer = in.draft.name;
  const Value& padding = in.constant("pad");
  const char* mode = layer.starts_with("Refl")   ? "reflect"
                     : layer.starts_with("Repl") ? "replicate"
                                                 : "constant";
  require(std::ssize(padding.items()) == 2 * in.dimensions() && in.constant("mode").string() == mode);
  in.draft.positional("padding", padding);
  const Value& value = in.constant("value");
  if (layer.starts_with("Constant"))
    return in.draft.positional("value", value.is_none() ? Value(0.0) : value);
  require(value.is_none() || value.to_float() == 0);
}

void read_upsample(Reader& in) {
  const std::string mode = in.name.substr(9, in.name.size() - 11);  // upsample_MODE2d
  in.draft.option("size", in.constant("output_size"), "None");
  in.draft.option("scale_factor", in.constant("scale_factors"), "None");
  in.draft.option("mode", mode, "\"nearest\"");
  if (in.has("align_corners")) in.pass_on("align_corners", "False");
}

void read_hardtanh(Reader& in) {
  if (in.name == "relu6") return;
  const double low = in.constant("min_val").to_float();
  const double high = in.constant("max_val").to_float();
  if (in.draft.name == "ReLU6") return require(low == 0 && high == 6);
  require(low < high);
  in.pass_on("min_val", "-1.0");
  in.pass_on("max_val", "1.0");
}

void read_nothing(Reader& /*in*/) {}

struct Rule {
  std::string_view layers;
  std::string_view operators;  // with N for the layer's number of dimensions
  void (*read)(Reader&) = read_nothing;
  bool takes_inplace = false;
};

const Rule kRules[] = {
    {"ConvNd", "convNd _convolution _convolution_mode convolution", read_convolution},
    {"ConvTransposeNd", "conv_transposeNd _convolution convolution", read_convolution},
    {"Linear NonDynamicallyQuantizableLinear", "linear", read_linear},
    {"Embedding", "embedding", read_embedding},
    {"BatchNormNd", "batch_norm", read_running_norm},
    {"InstanceNormNd", "instance_norm", read_running_norm},
    {"GroupNorm", "group_norm", read_group_norm},
    {"LayerNorm", "layer_norm", read_layer_norm},
    {"RMSNorm", "rms_norm", read_layer_norm},
    {"MaxPoolNd", "max_poolNd", read_pool},
    {"AvgPoolNd", "avg_poolNd", read_pool},
    {"AdaptiveAvgPoolNd", "adaptive_avg_poolNd",
     [](Reader& in) { in.draft.positional("output_size", in.constant("output_size")); }},
    {"AdaptiveMaxPoolNd", "adaptive_max_poolNd",
     [](Reader& in) { in.draft.positional("output_size", in.constant("output_size")); }},
    {"ConstantPadNd ReflectionPadNd ReplicationPadNd ZeroPadNd", "pad", read_padding},
    {"Upsample",
     "upsample_nearest1d upsample_nearest2d upsample_nearest3d upsample_linear1d upsample_bilinear2d upsample_bicubic2d upsample_trilinear3d",
     read_upsample},
    {"Dropout", "dropout", read_dropout, true},
    {"Dropout2d", "feature_dropout", read_dropout, true},
    {"ReLU", "relu", read_nothing, true},
    {"SiLU", "silu", read_nothing, true},
    {"SELU", "selu", read_nothing, true},
    {"Mish", "mish", read_nothing, true},
    {"Hardswish", "hardswish", read_nothing, true},
    {"Hardsigmoid", "hardsigmoid", read_nothing, true},
    {"ReLU6", "hardtanh relu6", read_hardtanh, true},
    {"Hardtanh", "hardtanh", read_hardtanh, true},
    {"LeakyReLU", "leaky_relu", [](Reader& in) { in.pass_on("negative_slope", "0.01"); }, true},
    {"ELU", "elu", [](Reader& in) { in.pass_on("alpha", "1.0"); }, true},
    {"CELU", "celu", [](Reader& in) { in.pass_on("alpha", "1.0"); }, true},
    {"Sigmoid", "sigmoid"},
    {"Tanh", "tanh"},
    {"LogSigmoid", "log_sigmoid"},
    {"GELU", "gelu", [](Reader& in) { in.pass_on("approximate", "\"none\""); }},
    {"GLU", "glu", [](Reader& in) { in.pass_on("dim", "-1"); }},
    {"Softmax", "softmax", [](Reader& in) { in.pass_on("dim", "None"); }},
    {"LogSoftmax", "log_softmax", [](Reader& in) { in.pass_on("dim", "None"); }},
    {"PReLU", "prelu", [](Reader& in) { in.draft.option("num_parameters", in.weight_sizes(1)[0], "1"); }},
    {"PixelShuffle", "pixel_shuffle",
     [](Reader& in) { in.draft.positional("upscale_factor", in.constant("upscale_factor")); }},
    {"Softplus", "softplus",
     [](Reader& in) {
       in.pass_on("beta", "1.0");
       in.pass_on("threshold", "20.0");
     }},
    {"Flatten", "flatten",
     [](Reader& in) {
       in.pass_on("start_dim", "1");
       in.pass_on("end_dim", "-1");
     }},
};

// "conv2d" gives "convNd" for a layer of two dimensions.
std::string with_n(std::string name, const std::string& layer) {
  const bool is_numbered = layer.size() > 2 && is_among(layer.substr(layer.size() - 2), "1d 2d 3d");
  if (is_numbered && name.ends_with(layer.substr(layer.size() - 2))) name[name.size() - 2] = 'N';
  return name;
}

// With a padding mode, a convolution pads first. Gives the one step that it would be with zeros.
Step padded_convolution(LayerDraft& draft, const Summary& summary) {
  const std::vector<Term>& pad = summary.steps[0].arguments;
  require(summary.steps[0].node->kind.unqualified() == "pad" && pad[0].is(Term::Kind::Input) &&
          pad[1].is(Term::Kind::Constant) && pad[2].is(Term::Kind::Constant) && pad[3].is_none() &&
          is_among(pad[2].value.string(), "circular reflect replicate"));
  Step step = summary.steps[1];
  const std::vector<ir::Parameter>& parameters = step.node->schema->parameters;
  const auto padding = std::ranges::find(parameters, "padding", &ir::Parameter::name);
  require(padding != parameters.end() && step.arguments[0].is_result(0) && summary.result.is_result(1));
  Term& own = step.arguments[padding - parameters.begin()];
  const Values& sides = pad[1].value.items();
  require(own.is(Term::Kind::Constant) && identical(own.value, Value::list(Values(sides.size() / 2, 0))) &&
          std::ssize(sides) == 2 * (draft.tensor("weight").rank() - 2));
  Values amounts;
  for (size_t end = sides.size(); end > 0; end -= 2) {
    require(identical(sides[end - 1], sides[end - 2]));
    amounts.push_back(sides[end - 1]);
  }
  own.value = Value::list(std::move(amounts));
  step.arguments[0] = pad[0];
  return step;
}

}  // namespace

void read_operator_layer(LayerDraft& draft, const Summary& summary) {
  require(summary.input_count == 1);
  if (is_among(draft.name, "Conv1d Conv2d Conv3d") && summary.steps.size() == 2) {
    read_operator_layer(draft, {{padded_convolution(draft, summary)}, {Term::Kind::Result, 0}, 1});
    return draft.option("padding_mode", summary.steps[0].arguments[2].value, "");
  }
  // A trace returns nothing where nobody uses the result.
  const bool is_unused = summary.result.is_none();
  if (is_unused && summary.steps.empty() && is_among(draft.name, "Sigmoid Tanh")) return;
  if (draft.name == "Identity")
    return require(summary.steps.empty() && (is_unused || summary.result.is(Term::Kind::Input)));
  require(summary.steps.size() == 1 && (is_unused || summary.result.is_result(0)));
  Reader reader(draft, summary.steps[0]);
  const auto* rule = std::ranges::find_if(kRules, [&](const Rule& each) {
    return (is_among(draft.name, each.layers) || is_among(with_n(draft.name, draft.name), each.layers)) &&
           is_among(with_n(reader.name, draft.name), each.operators);
  });
  require(rule != std::end(kRules) && !draft.name.ends_with("Nd") &&
          (rule->takes_inplace || !reader.is_in_place));
  rule->read(reader);
  if (rule->takes_inplace) draft.option("inplace", reader.is_in_place, "False");
  reader.finish();
}

}  // namespace rl::pytorch
